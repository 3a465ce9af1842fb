//! Writes messages to the daemon's log.

use std::sync::Arc;

use async_trait::async_trait;
use nightdesk_core::message::{Kind, SendError};
use nightdesk_host::channel::{Channel, ChannelSettings, Outgoing, Sent};
use nightdesk_host::environment::Environment;
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct LogSettings {}

impl ChannelSettings for LogSettings {
    fn connect(&self, _: &Environment) -> anyhow::Result<Arc<dyn Channel>> {
        Ok(Arc::new(Log))
    }
}

struct Log;

#[async_trait]
impl Channel for Log {
    async fn send(&self, outgoing: &Outgoing<'_>, _: usize) -> Result<Sent, SendError> {
        let (delivery, message) = (outgoing.id, outgoing.message);
        // As fields they are quoted, so a stranger's line break cannot forge a log entry.
        let (kind, subject, text) = (message.kind, &message.subject, &message.text);
        match kind {
            Kind::Result | Kind::Notice => tracing::info!(delivery, subject, text, "{kind}"),
            Kind::Alert | Kind::Approval | Kind::Question => {
                tracing::warn!(delivery, subject, text, "{kind}");
            }
        }
        Ok(Sent::Whole)
    }

    async fn probe(&self) -> anyhow::Result<()> {
        Ok(())
    }
}
