//! The traits between the engine and the edges, and what the edges need from the machine.

pub mod channel;
pub mod clock;
pub mod commands;
pub mod cpu;
pub mod descriptors;
pub mod disk;
pub mod environment;
pub mod files;
pub mod forge;
pub mod headers;
pub mod html;
pub mod http;
pub mod intake;
pub mod login;
pub mod memory;
pub mod model;
pub mod numerals;
pub mod private;
pub mod process;
pub mod secrecy;
pub mod setting;
pub mod source;
pub mod store;
pub mod task;
pub mod tool;
pub mod workspace;
