//! What an event's sender may do in its repository.

use nightdesk_core::event::Event;
use nightdesk_core::permission::Permission;
use reqwest::StatusCode;
use serde::Deserialize;

use super::api::{Repository, Result};
use super::{GitHub, GitHubError};
use nightdesk_core::job::JobError;
use nightdesk_host::forge::Forge;

#[derive(Deserialize)]
struct Collaborator {
    /// Only `admin`, `write`, `read` or `none`.
    permission: String,
    /// Exact, but it may be a role of the organisation's own making.
    role_name: Option<String>,
}

impl GitHub {
    /// Asks the API, because a payload's `author_association` is not a permission. An event that
    /// names no GitHub sender and repository has none.
    pub async fn sender_has(&self, event: &Event, least: Permission) -> Result<bool> {
        let sender = event.sender.as_deref();
        let login = sender.and_then(|sender| sender.strip_prefix("github:"));
        let (Some(login), Some(repository)) = (login, Repository::of(self, event.origin.as_ref())?)
        else {
            return Ok(false);
        };
        let request = repository.at("collaborators").segment(login);
        match request.segment("permission").get::<Collaborator>().await {
            Ok(collaborator) => {
                let role = collaborator.role_name.and_then(|role| role.parse().ok());
                Ok(role.or(collaborator.permission.parse().ok()) >= Some(least))
            }
            // Any other 404 means that we cannot see the repository, which is an error and not "no permission".
            Err(GitHubError::Refused {
                status: StatusCode::NOT_FOUND,
                message,
            }) if message.contains("is not a user") => Ok(false),
            Err(error) => Err(error),
        }
    }
}

#[async_trait::async_trait]
impl Forge for GitHub {
    async fn permits(
        &self,
        event: &Event,
        least: Permission,
    ) -> std::result::Result<bool, JobError> {
        let failed = |error: GitHubError| JobError {
            is_outage: error.is_temporary(),
            ..JobError::of(anyhow::Error::from(error))
        };
        self.sender_has(event, least).await.map_err(failed)
    }
}
