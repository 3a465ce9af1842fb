//! MiniJinja templates and conditions.

mod condition;
mod limits;
mod outline;
mod render;
mod scope;

pub use condition::Condition;
pub use outline::{Gap, Reference, Word, is_blank};
pub use render::{Template, TemplateError};
pub use scope::Scope;
