//! The tools: each family as a library, then all of them behind the gate, through the binary.

mod declared;
mod files;
mod kit;
mod mcp;
mod sandbox;
mod snapshot;
mod web;
mod window;
