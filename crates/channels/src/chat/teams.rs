use std::sync::Arc;

use async_trait::async_trait;
use nightdesk_core::message::{Message, SendError};
use nightdesk_core::problems::Problems;
use nightdesk_host::channel::{Channel, ChannelSettings};
use nightdesk_host::environment::Environment;
use nightdesk_host::setting::Setting;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::service::{Service, channel};
use crate::endpoint::Endpoint;
use crate::markdown::{self, Limit, Mentions};

/// Teams takes 28 KB of JSON, in which a character may be six bytes.
const LIMIT: Limit = Limit::Characters(4500);

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct TeamsSettings {
    /// The URL of a workflow that posts webhook requests to a channel; required.
    url: Setting,
}

impl ChannelSettings for TeamsSettings {
    fn check(&self, problems: &mut Problems) {
        self.url.check_url(&mut problems.at("url"));
    }

    fn connect(&self, environment: &Environment) -> anyhow::Result<Arc<dyn Channel>> {
        Ok(channel(Teams(Endpoint::secret(environment, &self.url)?)))
    }
}

struct Teams(Endpoint);

#[async_trait]
impl Service for Teams {
    fn parts(&self, text: &str) -> Vec<String> {
        let text = markdown::headings_as_bold(&markdown::tables_as_code(text));
        // A card's text cannot mention anyone by itself.
        markdown::split(&text, LIMIT, Mentions::Allowed)
    }

    async fn post(&self, text: &str, _: &Message) -> Result<(), SendError> {
        let card = json!({
            "type": "AdaptiveCard",
            "version": "1.2",
            "body": [{ "type": "TextBlock", "text": text, "wrap": true }],
            "msteams": { "width": "Full" },
        });
        let attachment =
            json!({ "contentType": "application/vnd.microsoft.card.adaptive", "content": card });
        let body = json!({ "type": "message", "attachments": [attachment] });
        let answer = self.0.ask(self.0.post().json(&body)).await?;
        answer.success().map(drop)
    }

    async fn probe(&self) -> anyhow::Result<()> {
        self.0.probe_host().await
    }
}
