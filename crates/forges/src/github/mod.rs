//! GitHub as a channel, as tools, and as the source of a run's checkout.

mod api;
mod channel;
mod checkout;
mod comment;
mod config;
mod permission;
mod redelivery;
mod repository_config;
mod revision;
mod tools;

pub use api::{GitHub, GitHubError};
pub use config::GitHubConfig;

pub use repository_config::RepositoryConfig;
