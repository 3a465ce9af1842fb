//! The store's promises, through the binary.

mod cluster;
mod disk;
mod fixtures;
mod format_1;
mod keeping;
mod kills;
mod outages;
mod privacy;
mod scaling;
mod shop;
