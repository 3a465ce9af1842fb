//! What an event becomes, and what else the triggers keep in the store.

mod admit;
mod answer;
pub mod bookkeeping;
pub mod busy;
pub mod chat;
mod failed_item;
mod following;
mod health;
mod incoming;
mod placing;
pub mod put_off;
mod quote;
mod rate;
pub mod renames;
mod reply;
mod seen;
pub mod task;

pub use admit::{admit, fire, is_settled};
pub use health::{HealthStatus, TriggerHealth};
pub use incoming::{Incoming, audience};
pub use quote::earlier_texts;
pub use reply::respond;
pub use seen::leave_alone;
