//! Writes messages to the daemon's log.
