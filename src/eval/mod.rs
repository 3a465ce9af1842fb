//! Past runs put to use: replayed, forked, and turned into cases that score a config.

mod ablation;
mod bench;
mod case;
mod expect;
pub(crate) mod export;
pub(crate) mod fork;
mod judge;
mod junit;
mod score;
mod stand_in;
mod trace;
mod trial;

pub use ablation::Ablation;
pub use bench::Bench;
pub use case::{Case, Cases};
pub use export::Recent;
pub use fork::ForkOrder;
pub use junit::junit;
pub use score::{Marks, Score, Sheet};
pub use trial::Trial;
