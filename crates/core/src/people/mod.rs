//! What waits for a person, the ways in which a person decides, and taking a conversation over.

mod arguments;
mod context;
mod conversation;
mod decision;
mod hand_over;
mod incoming;
mod later;
mod outcome;
mod pause;
mod reach;
mod reply;
mod request;
mod roster;
mod typed;

pub use crate::person::{People, Person, Rights, Role};
pub use crate::quote::{quote, visible};
pub use arguments::{changes_in, with_changes};
pub use context::{LookUp, RequestContext};
pub use conversation::{
    Said, Speaker, add_run, channels_to_sender, conversation, latest_run, lists,
};
pub use decision::{AnswerError, answer, read_reply};
pub use hand_over::{HandOver, asks_to_resume, pause};
pub use incoming::NewEvent;
pub use later::messages_after;
pub use outcome::answer_given;
pub use pause::{HELD, Pause, Target, is_held};
pub use reach::agents_of;
pub use reply::{Reply, ReplyError, can_reply, reply};
pub use request::{Request, RequestKind};
pub use roster::{Enrolment, LINK_SECRET, approver_by_mail, enrol, salt_of};
pub use typed::typed_lines;
