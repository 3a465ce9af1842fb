//! IMAP with a deadline on every exchange, and no refusal mistaken for an empty success.

mod commands;
mod connect;
mod names;
mod session;
mod transport;

pub use connect::Imap;
pub use session::Session;
