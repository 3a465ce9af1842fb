//! Durable state, in the daemon's own terms. Every back end keeps the one contract, [`Store`].
//!
//! Journal records, inbox messages and documents are opaque [`Json`] here.

pub mod backup;
mod changes;
mod edit;
mod embedded;
mod fairness;
pub mod moved;
mod open;
mod open_error;
mod postgres;
mod stored;

pub use open::{Location, open};
pub use open_error::OpenError;

/// Of the folder, the backup and the database alike. It goes up when a store may hold something
/// that the last release cannot read.
const FORMAT: u32 = 2;
