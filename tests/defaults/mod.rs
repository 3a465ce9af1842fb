//! What must go right under default settings, through the binary.

mod calls;
mod comparisons;
mod conditions;
mod config;
mod deliveries;
mod forms;
mod limits;
mod mail;
mod nulls;
mod owners;
mod repeats;
mod requests;
mod restores;
mod schedules;
mod terminal;
mod webhooks;
mod whole;
