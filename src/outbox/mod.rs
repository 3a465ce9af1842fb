//! Gets messages to people and services. Retries live here; a channel only makes one attempt.

pub mod channel;
mod message;

pub use message::{Kind, Message, RequestRef};
