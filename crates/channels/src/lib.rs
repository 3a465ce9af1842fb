//! One small module per kind of destination.

pub mod chat;
mod endpoint;
pub mod log;
pub mod mail;
pub mod markdown;
pub mod webhook;
