//! Gets messages to people and services. Retries live here; a channel only makes one attempt.

pub mod alerts;
mod courier;
mod view;

pub use courier::{attempt, dispatch, post};
pub use view::RunView;
