//! The services that host repositories, and the place in one that an event is about.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ForgeKind {
    GitHub,
    /// Forgejo too.
    Gitea,
    GitLab,
}

impl ForgeKind {
    pub const ALL: [Self; 3] = [Self::GitHub, Self::Gitea, Self::GitLab];

    /// The name of its table and its channel's type, and the prefix of its tools and senders.
    pub fn key(self) -> &'static str {
        match self {
            Self::GitHub => "github",
            Self::Gitea => "gitea",
            Self::GitLab => "gitlab",
        }
    }
}

impl fmt::Display for ForgeKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::GitHub => "GitHub",
            Self::Gitea => "Gitea",
            Self::GitLab => "GitLab",
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ForgeOrigin {
    /// `owner/name`, or a longer path on GitLab.
    pub repository: String,
    /// The issue or pull request, if the event names one.
    pub number: Option<u64>,
    /// `number` is a merge request's. Only GitLab numbers those apart from issues.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub merge_request: bool,
    /// The event is an internal note on GitLab, which outsiders cannot read.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub internal: bool,
    /// The commit of a build that names no pull request, and may be the head of one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// The GitHub App's installation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub installation: Option<u64>,
}
