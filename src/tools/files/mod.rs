//! Tools for the files in the workspace.
