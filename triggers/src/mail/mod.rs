//! The mail trigger.
