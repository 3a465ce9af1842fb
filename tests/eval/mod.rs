//! Replay, fork, export and eval.
