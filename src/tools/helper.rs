//! Jobs that the binary does in a process of their own.

pub fn intercept() {}
