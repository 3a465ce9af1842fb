//! Answers on the issue or pull request that started the run.

use async_trait::async_trait;
use nightdesk_channels::markdown::{self, Limit};
use nightdesk_core::message::SendError;
use nightdesk_host::channel::{Channel, Outgoing, Sent};

use crate::error::ForgeError;
use crate::forge::Forge;
use crate::marker::Marker;

/// GitHub takes the least: 65,536, the marker included.
const LIMIT: Limit = Limit::Characters(65_000);

#[async_trait]
impl Channel for Forge {
    async fn send(&self, outgoing: &Outgoing<'_>, part: usize) -> Result<Sent, SendError> {
        let Some(repository) = self.at(outgoing.message.origin.as_ref())? else {
            return Err(SendError::Permanent(format!(
                "the event came from no repository on {}, so there is nowhere to comment",
                self.kind()
            )));
        };
        let parts = markdown::split(&outgoing.message.text, LIMIT, self.mentions());
        if let Some(text) = parts.get(part) {
            let item = repository.place_to_answer().await?;
            let marker = Marker::new(&format!("{}/{part}", outgoing.id));
            repository
                .comment(item, &marker, text, outgoing.created)
                .await?;
        }
        Ok(Sent::after(part, parts.len()))
    }

    async fn probe(&self) -> anyhow::Result<()> {
        Self::probe(self).await
    }
}

impl From<ForgeError> for SendError {
    fn from(error: ForgeError) -> Self {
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
