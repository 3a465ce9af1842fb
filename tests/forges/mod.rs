//! GitHub, Gitea and GitLab. `contract` runs on all three, and each has tests of its own rules.

mod agent;
mod config;
mod contract;
mod events;
mod front;
mod gitea;
mod github;
mod gitlab;
mod remote;
mod site;
