//! The services that host repositories.

pub mod github;
