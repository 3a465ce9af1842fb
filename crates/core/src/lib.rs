//! Every decision, and no I/O.

pub mod event;
pub mod id;
pub mod json;
pub mod keys;
pub mod markdown;
pub mod message;
pub mod model;
pub mod permission;
pub mod problems;
pub mod ranking;
pub mod run;
pub mod secrets;
pub mod store;
pub mod submission;
pub mod template;
pub mod text;
pub mod tool;
pub mod units;
pub mod usage;
