//! Durable state, in the daemon's own terms. Every back end keeps the one contract, [`Store`].
//!
//! Journal records, inbox messages and documents are opaque [`Json`] here.

mod commit;
mod contract;
mod key;
mod rows;

pub use commit::{Commit, Op};
pub use contract::{Store, StoreError, Wakeups};
pub use key::{Json, Key};
pub use rows::{
    Claim, Claims, Counts, Delivery, DeliveryFilter, DeliveryId, DeliveryState, DueDeliveries,
    Lease, NewRun, RunFilter, RunRow, Status, Turn,
};
