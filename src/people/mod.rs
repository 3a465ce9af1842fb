//! What waits for a person, and the ways in which a person decides.

pub mod link;
mod pause;
mod quote;
mod request;

pub use pause::{HELD, Pause, Target, is_held, until_released};
pub use quote::{quote, visible};
pub use request::{AnswerError, Request, RequestKind, answer, answer_ops, read_reply};
