//! Turns webhooks, schedules and mail into [`Event`]s and hands them to an [`Intake`].
//!
//! Nothing here knows about agents, models or how events are stored.

pub mod layout;
pub mod mail;
pub mod schedule;
pub mod webhook;
