//! The tools: each family as a library, then all of them behind the gate, through the binary.

mod attachments;
mod coding;
mod declared;
mod documents;
mod files;
mod hooks;
mod hostile;
mod kernels;
mod kit;
mod layers;
mod limits;
mod mcp;
mod pictures;
mod puppet;
mod renewal;
mod runs;
mod sandbox;
mod sandbox_doctor;
mod sandbox_network;
mod secrets;
mod snapshot;
mod web;
mod window;
