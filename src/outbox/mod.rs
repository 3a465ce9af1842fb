//! Gets messages to people and services. Retries live here; a channel only makes one attempt.

pub mod alerts;
pub mod channel;
mod courier;
mod message;
mod view;

pub use courier::{attempt, dispatch, post};
pub use message::{Kind, Message, RequestRef};
pub use view::RunView;
