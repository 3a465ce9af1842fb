//! Copies of a workspace.
