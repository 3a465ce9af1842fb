//! Turns webhooks, schedules and mail into [`Event`]s and hands them to an [`Intake`].
//!
//! Nothing here knows about agents, models or how events are stored.

mod event;
mod intake;
pub mod mail;
pub mod schedule;
mod source;
pub mod support;
pub mod webhook;

pub use event::{Attachment, Event, MailOrigin, Origin};
pub use intake::{
    Dedupe, Ended, Health, Intake, IntakeError, Likeness, Outcome, Quote, Receipt, Response,
    Submission, Twin,
};
pub use source::{Sample, Source};
