//! GitLab, against a fake of its API in front of a real git remote.

mod fake;
mod rules;
mod site;

pub use self::fake::FakeGitLab;
