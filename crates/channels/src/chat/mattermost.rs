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

/// Past this the server splits a post itself, with no care for its markup.
const LIMIT: Limit = Limit::Characters(16_383);

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct MattermostSettings {
    /// The incoming webhook's URL; required.
    url: Setting,
    /// Whether mentions such as `@channel` notify people; default false.
    #[serde(default)]
    mentions: bool,
}

impl ChannelSettings for MattermostSettings {
    fn check(&self, problems: &mut Problems) {
        self.url.check_url(&mut problems.at("url"));
    }

    fn connect(&self, environment: &Environment) -> anyhow::Result<Arc<dyn Channel>> {
        Ok(channel(Mattermost {
            endpoint: Endpoint::secret(environment, &self.url)?,
            mentions: Mentions::allowed_if(self.mentions),
        }))
    }
}

struct Mattermost {
    endpoint: Endpoint,
    mentions: Mentions,
}

#[async_trait]
impl Service for Mattermost {
    fn parts(&self, text: &str) -> Vec<String> {
        // Its webhooks rewrite Slack's `<!channel>` into a mention, wherever it stands.
        let text = match self.mentions {
            Mentions::Allowed => text.to_owned(),
            Mentions::Neutralised => markdown::without_slack_mentions(text),
        };
        markdown::split(&text, LIMIT, self.mentions)
    }

    async fn post(&self, text: &str, _: &Message) -> Result<(), SendError> {
        // With this, the server fetches no link in the post for a preview.
        let body = json!({ "text": text, "props": { "unsafe_links": "true" } });
        let request = self.endpoint.post().json(&body);
        self.endpoint.ask(request).await?.success().map(drop)
    }

    async fn probe(&self) -> anyhow::Result<()> {
        self.endpoint.probe_host().await
    }
}
