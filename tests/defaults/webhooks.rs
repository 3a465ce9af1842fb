//! A body's values arrive unchanged, and once.
