//! MiniJinja templates and conditions.

mod charge;
mod comparison;
mod condition;
mod digits;
mod limits;
mod lists;
mod nesting;
mod nulls;
mod outline;
mod refusal;
mod render;
mod rewrite;
mod scope;
mod source;

pub use condition::Condition;
pub use outline::{Gap, Reference, Word, is_blank};
pub use render::{Template, TemplateError};
pub use scope::Scope;
