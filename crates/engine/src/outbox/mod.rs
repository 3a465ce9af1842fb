//! Gets messages to people and services. A channel only makes one attempt; retries are here.

mod dispatch;
mod sender;
mod store_alerts;

pub use dispatch::dispatch;
pub use sender::Sender;
pub use store_alerts::watch_store;
