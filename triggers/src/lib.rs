//! Turns webhooks, schedules, mail and chat into events, and hands them to an `Intake`.
//!
//! Nothing here knows about agents, models or how events are stored.

pub mod chat;
mod facts;
mod json;
pub mod layout;
pub mod mail;
pub mod schedule;
pub mod webhook;
