//! A copy of a store, or another config, does no work twice.
