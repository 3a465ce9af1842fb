//! The run loop, its limits, its config and its command line, through the binary.

mod currency;
