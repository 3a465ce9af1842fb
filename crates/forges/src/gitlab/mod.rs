//! GitLab, where a repository is a project, a pull request a merge request, and a comment a note.

mod account;
mod events;
mod pipelines;
mod quick_actions;
mod repository;
mod review;
mod wire;

pub use account::GitLabConfig;
