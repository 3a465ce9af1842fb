//! Every test, in one binary. `tests/run` sets up the servers that some of them need.

mod architecture;
mod channels;
mod chat;
mod corrections;
mod dashboard;
mod defaults;
mod eval;
mod forges;
mod fuzz;
mod harness;
mod limits;
mod mail;
mod models;
mod recall;
mod reference;
mod schedule;
mod service;
mod store;
mod stress;
mod support;
mod tools;
mod webhook;
