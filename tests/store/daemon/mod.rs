//! The store's promises, through the binary.

mod cluster;
mod disk;
mod fixtures;
mod keeping;
mod kills;
mod scaling;
mod shop;
