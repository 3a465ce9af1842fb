//! What people make of an agent's work. It is kept beyond its run, to be learnt from.

mod correction;
pub mod examples;
mod rating;

pub use correction::{CallInQuestion, Correction, CorrectionId, CorrectionKind, TASK_BYTES};
pub use rating::{Rating, RatingError, Verdict, link_subject, rate};
