//! Which commit an event is about, and whether it is the repository's own.

use nightdesk_core::event::{Event, Origin};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::GitHubError;
use super::api::{Pull, Repository, RepositoryName, Result};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Revision {
    /// A commit's id.
    pub commit: String,
    /// The branch that holds it. There is none for a fork's commit, nor for one whose origin the
    /// event does not show, which is treated alike.
    pub branch: Option<String>,
    pub pull: Option<u64>,
}

impl Revision {
    /// The head of the event's pull request, the commit it names, or the default branch's tip.
    pub async fn of(repository: &Repository, event: &Event) -> Result<Self> {
        let payload = match event.origin {
            Some(Origin::GitHub { .. }) => &event.payload,
            _ => &Value::Null,
        };
        let revision = if let Ok(pull) = Pull::deserialize(&payload["pull_request"]) {
            Self::head_of(&pull, &repository.name)
        } else if let Some(number) = repository.subject
            && payload["issue"]["pull_request"].is_object()
        {
            Self::head_of(&repository.pull(number).await?, &repository.name)
        } else if let Some(revision) = Self::pushed(payload).or(Self::built(payload, repository)) {
            revision
        } else {
            Self::latest(repository).await?
        };
        // It becomes an argument of git.
        if revision.commit.len() < 40 || !revision.commit.bytes().all(|b| b.is_ascii_hexdigit()) {
            return Err(GitHubError::failed("the event's commit is not a commit id"));
        }
        Ok(revision)
    }

    fn head_of(pull: &Pull, name: &RepositoryName) -> Self {
        Self {
            commit: pull.head.sha.clone(),
            branch: pull.comes_from(name).then(|| pull.head.branch.clone()),
            pull: Some(pull.number),
        }
    }

    fn pushed(payload: &Value) -> Option<Self> {
        let branch = payload["ref"].as_str()?.strip_prefix("refs/heads/");
        Some(Self {
            commit: payload["head_commit"]["id"].as_str()?.to_owned(),
            branch: branch.map(str::to_owned),
            pull: None,
        })
    }

    /// Of the events about builds, only `workflow_run` says whose commit was built.
    fn built(payload: &Value, repository: &Repository) -> Option<Self> {
        let build = ["workflow_run", "workflow_job", "check_suite", "check_run"]
            .into_iter()
            .find_map(|key| payload.get(key))?;
        let home = build["head_repository"]["full_name"].as_str();
        let branch = build["head_branch"]
            .as_str()
            .filter(|_| home.is_some_and(|home| repository.name.is(home)));
        Some(Self {
            commit: build["head_sha"].as_str()?.to_owned(),
            branch: branch.map(str::to_owned),
            pull: build["pull_requests"][0]["number"].as_u64(),
        })
    }

    async fn latest(repository: &Repository) -> Result<Self> {
        #[derive(Deserialize)]
        struct Reference {
            object: Object,
        }
        #[derive(Deserialize)]
        struct Object {
            sha: String,
        }

        let branch = repository.default_branch().await?;
        let request = repository.at(&format!("git/ref/heads/{branch}"));
        Ok(Self {
            commit: request.get::<Reference>().await?.object.sha,
            branch: Some(branch),
            pull: None,
        })
    }
}
