//! The dashboard, the API on the network, metrics and traces. `tests/setup/dashboard` installs the
//! browser and the programs that read them.

mod actions;
mod api;
mod browser;
mod clicks;
mod deciding;
mod facts;
mod feedback;
mod growth;
mod guards;
mod links;
mod logins;
mod mail;
mod metrics;
mod pages;
mod programs;
mod rarities;
mod roles;
mod shop;
mod traces;
mod typing;
mod workflows;
