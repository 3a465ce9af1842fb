//! Mail runs.
