use std::sync::Arc;

use anyhow::{bail, ensure};
use nightdesk_core::chat::{Button, PostId};
use nightdesk_core::event::Origin;
use nightdesk_core::message::{Message, SendError};
use nightdesk_core::problems::Problems;
use nightdesk_host::channel::{Channel, ChannelSettings};
use nightdesk_host::environment::Environment;
use nightdesk_host::setting::Setting;
use reqwest::StatusCode;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::service::{Service, approvers_reply, channel, no_destination};
use super::slack_blocks;
use crate::endpoint::Endpoint;
use crate::markdown::{Dialect, Limit, Mentions};

const LIMIT: Limit = Limit::Characters(4000);
const PASSING_ERRORS: &[&str] = &[
    "ratelimited",
    "rate_limited",
    "internal_error",
    "fatal_error",
    "service_unavailable",
    "request_timeout",
];

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct SlackSettings {
    /// An incoming webhook's URL; give this or `token`.
    url: Option<Setting>,
    /// A bot token with the scope chat:write; give this or `url`.
    token: Option<Setting>,
    /// With `token`, the channel to post in; default: the thread that the event came from.
    channel: Option<Setting>,
    /// With `token`, the Web API's address; default "https://slack.com/api".
    base_url: Option<Setting>,
    /// Whether mentions such as `<@U123>` and `<!here>` notify people; default false.
    #[serde(default)]
    mentions: bool,
}

impl SlackSettings {
    pub fn is_bot(&self) -> bool {
        self.token.is_some()
    }
}

impl ChannelSettings for SlackSettings {
    fn check(&self, problems: &mut Problems) {
        if self.url.is_some() == self.token.is_some() {
            problems.error("give either `url`, for an incoming webhook, or `token`, for a bot");
        }
        for (key, setting) in [("channel", &self.channel), ("base_url", &self.base_url)] {
            if setting.is_some() && self.token.is_none() {
                problems.at(key).error("it needs `token`");
            }
        }
        for (key, url) in [("url", &self.url), ("base_url", &self.base_url)] {
            if let Some(url) = url {
                url.check_url(&mut problems.at(key));
            }
        }
    }

    fn connect(&self, environment: &Environment) -> anyhow::Result<Arc<dyn Channel>> {
        let mentions = Mentions::allowed_if(self.mentions);
        Ok(match (&self.url, &self.token) {
            (Some(url), None) => channel(IncomingWebhook {
                endpoint: Endpoint::secret(environment, url)?,
                mentions,
            }),
            (None, Some(token)) => channel(Bot {
                api: Endpoint::api(environment, self.base_url.as_ref(), "https://slack.com/api")?,
                token: environment.secret(token)?,
                channel: (self.channel.as_ref().map(|name| environment.text(name))).transpose()?,
                mentions,
            }),
            _ => bail!("give either `url` or `token`"),
        })
    }

    fn answers_sender(&self) -> bool {
        self.url.is_none() && self.channel.is_none()
    }

    fn reaches(&self, origin: Option<&Origin>) -> bool {
        !self.answers_sender() || matches!(origin, Some(Origin::Slack { .. }))
    }
}

/// A preview would make Slack fetch whatever address a model wrote.
fn body(text: &str) -> Value {
    json!({ "text": text, "unfurl_links": false, "unfurl_media": false })
}

/// With blocks, `text` is only what a notification shows.
fn request_body(text: &str, buttons: &[Button]) -> Value {
    let mut body = body(text);
    body["blocks"] = json!(slack_blocks::blocks(text, buttons));
    body
}

struct IncomingWebhook {
    endpoint: Endpoint,
    mentions: Mentions,
}

impl Service for IncomingWebhook {
    fn parts(&self, markdown: &str) -> Vec<String> {
        Dialect::Slack.parts(markdown, LIMIT, self.mentions)
    }

    async fn post(&self, text: &str, _: &Message) -> Result<(), SendError> {
        let request = self.endpoint.post().json(&body(text));
        self.endpoint.ask(request).await?.success().map(drop)
    }

    fn request_parts(&self, markdown: &str) -> Vec<String> {
        slack_blocks::parts(markdown, self.mentions)
    }

    async fn post_request(
        &self,
        text: &str,
        _: &Message,
        _: &[Button],
    ) -> Result<Option<PostId>, SendError> {
        let request = self.endpoint.post().json(&request_body(text, &[]));
        self.endpoint.ask(request).await?.success().map(|_| None)
    }

    /// A live webhook answers 400 to a message without text; a dead one, 403, 404 or 410.
    async fn probe(&self) -> anyhow::Result<()> {
        let request = self.endpoint.post().json(&json!({}));
        let answer = self.endpoint.ask(request).await?;
        ensure!(
            answer.status == StatusCode::BAD_REQUEST || answer.status.is_success(),
            "Slack answered {}; copy the URL again from the app's Incoming Webhooks page",
            answer.status
        );
        Ok(())
    }
}

struct Bot {
    api: Endpoint,
    token: String,
    channel: Option<String>,
    mentions: Mentions,
}

impl Bot {
    async fn send(&self, mut body: Value, message: &Message) -> Result<Value, SendError> {
        match (&self.channel, &message.origin) {
            (Some(channel), _) if approvers_reply(message).is_none() => {
                body["channel"] = json!(channel);
            }
            (_, Some(Origin::Slack { channel, thread_ts })) => {
                body["channel"] = json!(channel);
                if let Some(thread_ts) = thread_ts {
                    body["thread_ts"] = json!(thread_ts);
                }
            }
            _ => return Err(no_destination("Slack", "channel")),
        }
        self.call("chat.postMessage", &body).await
    }

    async fn call(&self, method: &str, arguments: &Value) -> Result<Value, SendError> {
        let request = (self.api.client.post(self.api.below(&[method])))
            .bearer_auth(&self.token)
            .json(arguments);
        let answer = self.api.ask(request).await?.success()?;
        // Slack reports failures with status 200.
        let verdict = answer.json();
        if verdict["ok"] == true {
            return Ok(verdict);
        }
        let Some(code) = verdict["error"].as_str() else {
            return Err(answer.temporary("the answer was not Slack's".to_owned()));
        };
        let advice = match code {
            "not_in_channel" | "channel_not_found" => "; invite the bot to the channel",
            "missing_scope" => "; the bot needs the scope chat:write",
            "invalid_auth" | "token_revoked" | "account_inactive" => "; check `token`",
            _ => "",
        };
        let reason = format!("Slack answered {code}{advice}");
        Err(if PASSING_ERRORS.contains(&code) {
            answer.temporary(reason)
        } else {
            SendError::Permanent(reason)
        })
    }
}

impl Service for Bot {
    fn parts(&self, markdown: &str) -> Vec<String> {
        Dialect::Slack.parts(markdown, LIMIT, self.mentions)
    }

    async fn post(&self, text: &str, message: &Message) -> Result<(), SendError> {
        self.send(body(text), message).await.map(drop)
    }

    fn request_parts(&self, markdown: &str) -> Vec<String> {
        slack_blocks::parts(markdown, self.mentions)
    }

    async fn post_request(
        &self,
        text: &str,
        message: &Message,
        buttons: &[Button],
    ) -> Result<Option<PostId>, SendError> {
        let posted = self.send(request_body(text, buttons), message).await?;
        let place = posted["channel"].as_str().zip(posted["ts"].as_str());
        Ok(place.map(|(channel, ts)| PostId::slack(channel, ts)))
    }

    async fn probe(&self) -> anyhow::Result<()> {
        self.call("auth.test", &json!({})).await?;
        Ok(())
    }
}
