//! Durable state, in the daemon's own terms. Every back end keeps the one contract, [`Store`].
//!
//! Journal records, inbox messages and documents are opaque [`Json`] here.

pub mod backup;
mod changes;
mod commit;
mod contract;
mod edit;
mod embedded;
mod item;
mod key;
pub mod moved;
mod open;
mod postgres;
mod rows;
mod stored;

pub use commit::{Commit, Op};
pub use contract::{Store, StoreError, Wakeups};
pub use item::{Item, SavedRun};
pub use key::{Json, Key};
pub use open::{Location, OpenError, open};
pub use rows::{
    Claim, Claims, Counts, Delivery, DeliveryFilter, DeliveryId, DeliveryState, DueDeliveries,
    Lease, NewRun, RunFilter, RunRow, Status, Turn,
};

/// Of the folder, the backup and the database alike. It goes up when a store may hold something
/// that the last release cannot read.
const FORMAT: u32 = 2;
