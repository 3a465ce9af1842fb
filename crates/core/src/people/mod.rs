//! What waits for a person, and the ways in which a person decides.

mod pause;
mod quote;
mod reach;
mod request;
mod roster;
mod typed;

pub use crate::person::{People, Person, Rights, Role};
pub use pause::{HELD, Pause, Target, is_held};
pub use quote::{quote, visible};
pub use reach::agents_of;
pub use request::{AnswerError, Request, RequestKind, answer, read_reply};
pub use roster::{Enrolment, LINK_SECRET, approver_by_mail, enrol, salt_of};
pub use typed::typed_lines;
