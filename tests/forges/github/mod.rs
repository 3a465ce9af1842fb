//! GitHub, against a fake of its API in front of a real git remote.

mod auth;
mod bench;
mod bot;
mod channel;
mod checkout;
mod fake;
mod limits;
mod permission;
mod publish;
mod reading;
mod redelivery;
pub mod site;
mod writing;
