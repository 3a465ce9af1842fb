//! Answers on the issue or pull request that started the run.

use std::sync::Arc;

use async_trait::async_trait;
use nightdesk_channels::markdown::{self, Limit};
use nightdesk_core::event::Origin;
use nightdesk_core::message::SendError;
use nightdesk_core::problems::Problems;
use nightdesk_host::channel::{Channel, ChannelSettings, Outgoing, Sent};
use nightdesk_host::environment::Environment;

use super::api::Repository;
use super::comment::Marker;
use super::{GitHub, GitHubConfig, GitHubError};

/// GitHub takes 65,536, the marker included.
const LIMIT: Limit = Limit::Characters(65_000);

impl ChannelSettings for GitHubConfig {
    fn check(&self, problems: &mut Problems) {
        self.check_table(problems);
    }

    fn connect(&self, environment: &Environment) -> anyhow::Result<Arc<dyn Channel>> {
        Ok(Arc::new(self.client(environment)?))
    }

    fn answers_sender(&self) -> bool {
        true
    }

    fn reaches(&self, origin: Option<&Origin>) -> bool {
        origin
            .is_some_and(|origin| matches!(origin, Origin::GitHub { .. }) && origin.is_answerable())
    }
}

#[async_trait]
impl Channel for GitHub {
    async fn send(&self, outgoing: &Outgoing<'_>, part: usize) -> Result<Sent, SendError> {
        let repository = Repository::of(self, outgoing.message.origin.as_ref())?;
        let Some((number, repository)) = repository.and_then(|found| Some((found.subject?, found)))
        else {
            return Err(SendError::Permanent(
                "the run did not start on a GitHub issue or pull request".to_owned(),
            ));
        };
        let parts = markdown::split(&outgoing.message.text, LIMIT, self.settings().mentions);
        if let Some(text) = parts.get(part) {
            let marker = Marker::new(&format!("{}/{part}", outgoing.id));
            repository
                .comment(number, &marker, text, outgoing.created)
                .await?;
        }
        Ok(Sent::after(part, parts.len()))
    }

    async fn probe(&self) -> anyhow::Result<()> {
        Self::probe(self).await
    }
}

impl From<GitHubError> for SendError {
    fn from(error: GitHubError) -> Self {
        if error.is_temporary() {
            Self::Temporary {
                reason: error.to_string(),
                retry_after: error.retry_after(),
            }
        } else {
            Self::Permanent(error.to_string())
        }
    }
}
