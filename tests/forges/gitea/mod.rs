//! The real Gitea, from conda-forge.

mod bot;
mod rules;
mod runner;
mod server;
mod site;

pub use self::site::Gitea;
