//! The webhook trigger.
