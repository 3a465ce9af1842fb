//! What must go right under default settings, through the binary.

mod calls;
mod config;
mod mail;
mod requests;
mod restores;
mod schedules;
mod terminal;
mod webhooks;
