//! Who may know whom: among the crates, and among the modules of each.

mod circles;
mod crates;
mod names;
mod source;
