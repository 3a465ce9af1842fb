//! Gitea and Forgejo, whose API follows GitHub's in its shapes and not in its rules.

mod account;
mod permission;
mod repository;
mod review;

pub use account::GiteaConfig;
