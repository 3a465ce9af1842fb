//! Where a trigger's events become stored runs.

mod admit;
mod door;
mod pulse;
pub mod task;

pub use admit::fire;
pub use door::{Door, Rejection};
pub use pulse::{Pulse, Pulses, Standing, review};
