//! Tools that the config declares: HTTP calls and commands.
