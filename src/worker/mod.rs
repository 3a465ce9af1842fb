//! Claims a run, performs its next action and appends the outcome. It knows no vendor or channel.

mod admission;
mod ask;
mod begin;
pub mod budget;
mod calls;
mod children;
mod deliver;
mod ending;
mod filter;
pub mod gate;
mod hooks;
mod interrupt;
mod opening;
mod outage;
mod own;
mod pool;
mod requests;
mod reserve;
mod results;
mod roaming;
mod rollback;
mod session;
mod setback;
mod spending;
mod unknown;
mod workspace;

pub use outage::Outages;
pub use pool::Crew;
pub use session::Halt;
pub use workspace::{remove_pruned_workspaces, taint_key};
