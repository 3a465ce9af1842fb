//! Small parts that triggers share with the daemon's other edges.

mod clock;
mod commands;
mod condition;
pub mod html;
pub mod json;
mod outline;
mod problems;
pub mod process;
pub mod secrecy;
mod secrets;
mod setting;
mod site;
mod template;
pub mod text;
mod units;

pub use clock::{Clock, SystemClock};
pub use commands::Commands;
pub use condition::Condition;
pub use outline::{Gap, Reference, Word, is_blank};
pub use problems::{Problem, Problems, Severity, suggestion};
pub use secrets::Secrets;
pub use setting::Setting;
pub use site::{Site, Vault};
pub use template::{Scope, Template, TemplateError};
pub use units::{Period, Size};
