//! Turns webhooks, schedules and mail into events, and hands them to an `Intake`.
//!
//! Nothing here knows about agents, models or how events are stored.

mod json;
pub mod layout;
pub mod mail;
pub mod schedule;
pub mod webhook;
