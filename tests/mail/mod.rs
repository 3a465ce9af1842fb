//! Mail in and out, against Dovecot and Mailpit, and against scripted servers for the faults.

mod admission;
mod content;
mod corpus;
pub mod daemon;
mod example;
mod faults;
mod going_live;
mod html;
mod inbox;
pub mod invoices;
pub mod letter;
mod mailbox;
pub mod office;
mod people;
mod providers;
mod quotes;
pub mod relays;
mod saved;
pub mod sending;
pub mod servers;
pub mod sign_in;
mod taking_over;
mod unanswered;
mod wrapped;
mod writers;
