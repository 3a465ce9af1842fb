use std::sync::Arc;

use anyhow::Context;
use nightdesk_core::message::{Kind, Message, SendError};
use nightdesk_core::problems::Problems;
use nightdesk_core::text::excerpt;
use nightdesk_host::channel::{Channel, ChannelSettings};
use nightdesk_host::environment::Environment;
use nightdesk_host::setting::Setting;
use reqwest::RequestBuilder;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::service::{Service, channel};
use crate::endpoint::Endpoint;
use crate::markdown::{self, Limit, Mentions};

/// From 4,096 bytes on, ntfy makes a message an attachment.
const LIMIT: Limit = Limit::Bytes(4000);
const MAX_TITLE_CHARS: usize = 100;
const NO_TOPIC: &str = "the URL must end in a topic: up to 64 letters, digits, `-` and `_`";

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct NtfySettings {
    /// The topic's URL, such as "https://ntfy.sh/my-topic"; required.
    url: Setting,
    /// An access token for a protected topic; default: none.
    token: Option<Setting>,
}

impl ChannelSettings for NtfySettings {
    fn check(&self, problems: &mut Problems) {
        self.url.check_url(&mut problems.at("url"));
        if let Some(Ok(url)) = self.url.literal().map(Url::parse)
            && server_of(&url).is_none()
        {
            problems.at("url").error(NO_TOPIC);
        }
    }

    fn connect(&self, environment: &Environment) -> anyhow::Result<Arc<dyn Channel>> {
        let topic = Endpoint::secret(environment, &self.url)?;
        Ok(channel(Ntfy {
            server: Endpoint::new(environment, server_of(&topic.url).context(NO_TOPIC)?),
            topic,
            token: (self.token.as_ref().map(|token| environment.secret(token))).transpose()?,
        }))
    }
}

fn server_of(topic_url: &Url) -> Option<Url> {
    let topic = topic_url.path_segments()?.next_back()?;
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_".contains(c);
    let is_topic = (1..=64).contains(&topic.len()) && topic.chars().all(is_plain);
    topic_url.join(".").ok().filter(|_| is_topic)
}

struct Ntfy {
    topic: Endpoint,
    server: Endpoint,
    token: Option<String>,
}

impl Ntfy {
    async fn ask(&self, mut request: RequestBuilder) -> Result<(), SendError> {
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        self.server.ask(request).await?.success().map(drop)
    }
}

impl Service for Ntfy {
    fn parts(&self, text: &str) -> Vec<String> {
        markdown::split(text, LIMIT, Mentions::Allowed)
    }

    /// The text is the body and the rest is in the query: ntfy caps a JSON body at a size that a
    /// full message, once escaped, can pass.
    async fn post(&self, text: &str, message: &Message) -> Result<(), SendError> {
        let priority = match message.kind {
            Kind::Alert | Kind::Approval | Kind::Question => "high",
            Kind::Result | Kind::Notice => "default",
        };
        let title = excerpt(&message.subject, MAX_TITLE_CHARS);
        let mut options = json!({ "markdown": "yes", "title": title, "priority": priority });
        if let Some(link) = (message.request.as_ref()).and_then(|request| request.link.as_ref()) {
            options["click"] = json!(link);
        }
        self.ask(self.topic.post().query(&options).body(text.to_owned()))
            .await
    }

    async fn probe(&self) -> anyhow::Result<()> {
        let url = self.server.below(&["v1", "account"]);
        (self.ask(self.server.client.get(url)).await).context("check `url` and `token`")
    }
}
