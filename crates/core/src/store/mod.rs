//! What can be asked of the store, and what it holds. Records and documents are opaque [`Json`] here.

mod commit;
mod error;
mod json;
mod key;
mod rows;

pub use commit::{Commit, Holder, Op};
pub use error::StoreError;
pub use json::Json;
pub use key::{Key, upgrade_mark};
pub use rows::{
    Claim, Claims, Counts, Delivery, DeliveryFilter, DeliveryId, DeliveryState, DueDeliveries,
    Keywords, Lease, NewRun, RunFilter, RunRow, Status, Turn,
};
