//! One adapter per wire protocol. They know nothing of runs, or of what tools do.

mod adapter;
mod address;
mod calls;
pub mod catalogue;
mod config;
mod embedder;
mod endpoint;
mod events;
mod exchange;
mod failure;
mod key;
mod leak;
mod ollama;
mod portable;
mod provider;
mod provider_error;
mod rehearsal;
mod reply;
mod retry;
mod strict;
mod table;
mod wire;

pub use config::ModelConfig;

pub use provider::Provider;
pub use rehearsal::{Rehearsal, Rehearsed};
