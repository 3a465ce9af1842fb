//! The engine wired to its edges, and the control API on top of it. The daemon serves that API, and
//! a command calls it directly when no daemon is running.

pub mod admin;
pub mod api_error;
pub mod app;
pub mod eval;
pub mod gauges;
pub mod meters;
pub mod routing;
mod search;
pub mod upgrade;
