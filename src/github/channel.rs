//! Answers on the issue or pull request that started the run.

use std::sync::Arc;

use async_trait::async_trait;
use nightdesk_triggers::Origin;
use nightdesk_triggers::support::{Problems, Site};

use super::api::Repository;
use super::comment::Marker;
use super::{GitHub, GitHubConfig, GitHubError};
use crate::outbox::channel::markdown::{self, Limit};
use crate::outbox::channel::{Channel, ChannelSettings, Parcel, SendError, Sent};

/// GitHub takes 65,536, the marker included.
const LIMIT: Limit = Limit::Characters(65_000);

impl ChannelSettings for GitHubConfig {
    fn check(&self, problems: &mut Problems) {
        self.check_table(problems);
    }

    fn connect(&self, site: &Site) -> anyhow::Result<Arc<dyn Channel>> {
        Ok(Arc::new(self.client(site)?))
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
    async fn send(&self, parcel: &Parcel<'_>, part: usize) -> Result<Sent, SendError> {
        let repository = Repository::of(self, parcel.message.origin.as_ref())?;
        let Some((number, repository)) = repository.and_then(|found| Some((found.subject?, found)))
        else {
            return Err(SendError::Permanent(
                "the run did not start on a GitHub issue or pull request".to_owned(),
            ));
        };
        let parts = markdown::split(&parcel.message.text, LIMIT, self.settings().mentions);
        if let Some(text) = parts.get(part) {
            let marker = Marker::new(&format!("{}/{part}", parcel.id));
            repository
                .comment(number, &marker, text, parcel.created)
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
