mod chat;
mod config;
mod dialects;
pub mod fakes;
mod real_ntfy;
mod safety;
mod sending;
mod splitting;
mod webhook;
