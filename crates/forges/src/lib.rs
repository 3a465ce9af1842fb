//! The services that host repositories, as channels, as tools, and as the source of a checkout.
//!
//! `github`, `gitea` and `gitlab` each implement the traits in `api`. All else is written once.

mod api;
mod channel;
mod checkout;
pub mod diff;
mod error;
mod forge;
mod forges;
mod gitea;
mod github;
mod gitlab;
mod marker;
mod repository_config;
mod repository_name;
mod rest;
mod settings;
mod tools;

pub use api::{MissingDeliveries, Sweep};
pub use error::ForgeError;
pub use forge::Forge;
pub use forges::{ForgeTables, Forges};
pub use gitea::GiteaConfig;
pub use github::GitHubConfig;
pub use gitlab::GitLabConfig;
pub use repository_config::RepositoryConfig;
pub use settings::ForgeSettings;
