//! MiniJinja templates and conditions.

mod condition;
mod outline;
mod render;

pub use condition::Condition;
pub use outline::{Gap, Reference, Word, is_blank};
pub use render::{Scope, Template, TemplateError};
