//! The model adapters: alone against strict fakes, through the binary, and against llama.cpp.

mod anthropic;
mod chat;
mod config;
mod every_protocol;
mod failures;
mod inputs;
mod killed;
mod llama;
mod numbers;
mod odd_answers;
mod outages;
mod quickstart;
mod responses;
mod schemas;
mod talk;

pub use inputs::INBOX;
