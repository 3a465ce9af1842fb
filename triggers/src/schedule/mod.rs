//! The schedule trigger.
