//! The model adapters: alone against strict fakes, through the binary, and against llama.cpp.

mod anthropic;
mod catalogue;
mod chat;
mod config;
mod doctor;
mod every_protocol;
mod failures;
mod init;
mod inputs;
mod killed;
mod llama;
mod non_answers;
mod numbers;
mod odd_answers;
mod outages;
mod providers;
mod quickstart;
mod refusals;
mod responses;
mod rig;
mod schemas;
pub mod talk;

pub use inputs::INBOX;
