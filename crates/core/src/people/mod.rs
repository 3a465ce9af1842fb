//! What waits for a person, and the ways in which a person decides.

mod pause;
mod quote;
mod request;
mod typed;

pub use pause::{HELD, Pause, Target, is_held};
pub use quote::{quote, visible};
pub use request::{AnswerError, Request, RequestKind, answer, read_reply};
pub use typed::typed_lines;
