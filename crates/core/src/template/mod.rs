//! MiniJinja templates and conditions.

mod causes;
mod charge;
mod condition;
mod digits;
mod limits;
mod nesting;
mod outline;
mod render;
mod scope;
mod source;

pub use condition::Condition;
pub use outline::{Gap, Reference, Word, is_blank};
pub use render::{Template, TemplateError};
pub use scope::Scope;
