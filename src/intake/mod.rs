//! Where a trigger's events become stored runs.

mod admit;
mod audience;
mod busy;
mod door;
mod pulse;
mod put_off;
mod renames;
mod reply;
pub mod task;

pub use admit::fire;
pub use audience::audience;
pub use door::{Door, Rejection};
pub use pulse::{Pulses, Standing, TriggerHealth, review};
pub use put_off::mark_ended;
pub use renames::new_name;
