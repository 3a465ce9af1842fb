//! The model adapters: alone against strict fakes, through the binary, and against llama.cpp.

mod anthropic;
mod chat;
mod config;
mod every_protocol;
mod failures;
mod llama;
mod odd_answers;
mod responses;
mod schemas;
mod talk;
