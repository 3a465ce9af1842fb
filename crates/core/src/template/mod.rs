//! MiniJinja templates and conditions.

mod charge;
mod check;
mod comparison;
mod condition;
mod digits;
mod error;
mod limits;
mod lists;
mod literals;
mod missing;
mod nesting;
mod nulls;
mod numbers;
mod outline;
mod paths;
mod refusal;
mod render;
mod rewrite;
mod scope;
mod slices;
mod source;
mod wrap;

pub use condition::{Condition, Joint};
pub use error::TemplateError;
pub use outline::{Gap, Reference, Role, Word, is_blank};
pub use render::Template;
pub use scope::Scope;
