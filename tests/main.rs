//! Every test, in one binary. `tests/run` sets up the servers that some of them need.

mod channels;
mod github;
mod harness;
mod service;
mod mail;
mod models;
mod recall;
mod schedule;
mod store;
mod support;
mod tools;
mod webhook;
