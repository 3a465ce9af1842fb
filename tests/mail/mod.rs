//! Mail in and out, against Dovecot and Mailpit, and against scripted servers for the faults.

mod admission;
mod content;
mod corpus;
mod daemon;
mod example;
mod faults;
mod inbox;
pub mod letter;
mod mailbox;
pub mod office;
mod quotes;
mod sending;
pub mod servers;
mod sign_in;
