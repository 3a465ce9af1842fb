//! Every decision of nightdesk, and no I/O.
//!
//! A decision is a function of the [`policy`], the [`facts`] and the [`env`] that gives writes for
//! the store. [`intake`] decides what an event becomes, [`step`] what a run does next, and
//! [`outbox`] what becomes of a message. `docs/architecture.md` follows one event through them.

pub mod budget;
pub mod chat;
pub mod claims;
pub mod corrections;
pub mod env;
pub mod erasure;
pub mod event;
pub mod facts;
pub mod forge;
pub mod gate;
pub mod id;
pub mod intake;
pub mod job;
pub mod journal;
pub mod json;
pub mod keys;
pub mod layout;
pub mod markdown;
pub mod message;
pub mod model;
pub mod model_health;
pub mod operator;
pub mod outbox;
pub mod people;
pub mod permission;
mod person;
pub mod policy;
pub mod problems;
mod quote;
pub mod ranking;
pub mod replay;
pub mod report;
pub mod review;
pub mod run;
pub mod schema;
pub mod search;
pub mod secrets;
pub mod sender;
pub mod slow;
pub mod step;
pub mod store;
pub mod submission;
pub mod template;
pub mod text;
pub mod thread;
pub mod tool;
pub mod units;
pub mod usage;
