//! What each agent did and cost, week by week, and how much of it people approved unchanged.

mod figures;
mod schedule;
mod table;
pub mod tally;

pub use figures::{AgentReport, Figures, Report, Reviews, Share, Week};
pub use schedule::deliver_if_due;
