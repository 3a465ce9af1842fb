use std::sync::Arc;

use anyhow::Context;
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

const LIMIT: Limit = Limit::Characters(2000);
const SUPPRESS_EMBEDS: u32 = 4;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct DiscordSettings {
    /// The webhook's URL, with `?thread_id=` to post in a thread; required.
    url: Setting,
    /// Whether mentions of users, roles and everyone notify people; default false.
    #[serde(default)]
    mentions: bool,
}

impl ChannelSettings for DiscordSettings {
    fn check(&self, problems: &mut Problems) {
        self.url.check_url(&mut problems.at("url"));
    }

    fn connect(&self, environment: &Environment) -> anyhow::Result<Arc<dyn Channel>> {
        Ok(channel(Discord {
            endpoint: Endpoint::secret(environment, &self.url)?,
            mentions: Mentions::allowed_if(self.mentions),
        }))
    }
}

struct Discord {
    endpoint: Endpoint,
    mentions: Mentions,
}

impl Service for Discord {
    fn parts(&self, text: &str) -> Vec<String> {
        // The text may keep its mentions: `allowed_mentions` decides whether they notify.
        markdown::split(&markdown::tables_as_code(text), LIMIT, Mentions::Allowed)
    }

    async fn post(&self, text: &str, _: &Message) -> Result<(), SendError> {
        let notified: &[&str] = match self.mentions {
            Mentions::Allowed => &["users", "roles", "everyone"],
            Mentions::Neutralised => &[],
        };
        let body = json!({
            "content": text,
            "allowed_mentions": { "parse": notified },
            "flags": SUPPRESS_EMBEDS,
        });
        // Without `wait`, Discord reports success even for a message that it did not save.
        let request = self.endpoint.post().query(&[("wait", true)]).json(&body);
        let answer = self.endpoint.ask(request).await?;
        answer.with_wait_at("/retry_after").success().map(drop)
    }

    async fn probe(&self) -> anyhow::Result<()> {
        let request = self.endpoint.client.get(self.endpoint.url.clone());
        (self.endpoint.ask(request).await?.success())
            .context("copy the URL again from the channel's Integrations page")?;
        Ok(())
    }
}
