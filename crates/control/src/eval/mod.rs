//! Past runs put to use: replayed, forked, and turned into cases that score a config.

mod ablation;
mod bench;
mod case;
pub mod cases;
mod command;
mod contrast;
pub mod corrections;
mod expect;
pub mod export;
pub mod fork;
mod judge;
mod junit;
mod paired;
mod precedent;
mod score;
mod stand_in;
mod trace;
mod trial;

pub use ablation::Ablation;
pub use bench::Bench;
pub use case::{Case, Cases};
pub use contrast::{contrast, from_first_difference};
pub use export::Recent;
pub use fork::ForkOrder;
pub use junit::junit;
pub use paired::{Comparison, sign_test};
pub use score::{Marks, Score, Sheet};
pub use trial::Trial;
