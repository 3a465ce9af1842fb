//! POSTs messages as JSON.

use std::sync::Arc;

use anyhow::Context;
use async_trait::async_trait;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use nightdesk_core::message::SendError;
use nightdesk_core::problems::Problems;
use nightdesk_host::channel::{Channel, ChannelSettings, Outgoing, Sent};
use nightdesk_host::clock::Clock;
use nightdesk_host::environment::Environment;
use nightdesk_host::headers::{self, Settings};
use nightdesk_host::setting::Setting;
use nightdesk_triggers::webhook::StandardKey;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::endpoint::Endpoint;

const CONCURRENCY: usize = 32;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct WebhookSettings {
    /// Where to POST; required.
    url: Setting,
    /// A `whsec_` secret with which to sign as Standard Webhooks; default: unsigned.
    secret: Option<Setting>,
    /// Further headers, such as Authorization; default: none.
    #[serde(default)]
    headers: Settings,
}

impl ChannelSettings for WebhookSettings {
    fn check(&self, problems: &mut Problems) {
        self.url.check_url(&mut problems.at("url"));
        if let Some(secret) = self.secret.as_ref().and_then(Setting::literal)
            && let Err(error) = StandardKey::new(secret.trim())
        {
            problems.at("secret").error(error);
        }
        headers::check_header_names(&self.headers, &mut problems.at("headers"));
    }

    fn connect(&self, environment: &Environment) -> anyhow::Result<Arc<dyn Channel>> {
        let mut headers = headers::headers(&self.headers, environment)?;
        let json = HeaderValue::from_static("application/json");
        headers.entry(CONTENT_TYPE).or_insert(json);
        let key = self.secret.as_ref().map(|setting| {
            StandardKey::new(&environment.secret(setting)?)
                .with_context(|| format!("cannot use {setting:?}"))
        });
        Ok(Arc::new(Webhook {
            endpoint: match self.url.literal() {
                Some(_) => Endpoint::new(environment, environment.url(&self.url)?),
                None => Endpoint::secret(environment, &self.url)?,
            },
            headers,
            key: key.transpose()?,
            clock: environment.clock.clone(),
        }))
    }
}

struct Webhook {
    endpoint: Endpoint,
    headers: HeaderMap,
    key: Option<StandardKey>,
    clock: Arc<dyn Clock>,
}

#[async_trait]
impl Channel for Webhook {
    async fn send(&self, outgoing: &Outgoing<'_>, _: usize) -> Result<Sent, SendError> {
        let body = serde_json::to_vec(&body(outgoing))
            .map_err(|error| SendError::Permanent(error.to_string()))?;
        let mut request = (self.endpoint.post())
            .headers(self.headers.clone())
            .header("Idempotency-Key", outgoing.id);
        if let Some(key) = &self.key {
            // The time of this attempt: a receiver refuses an old one as a replay.
            let now = self.clock.now().as_second();
            request = request
                .header("webhook-id", outgoing.id)
                .header("webhook-timestamp", now)
                .header("webhook-signature", key.sign(outgoing.id, now, &body));
        }
        self.endpoint.ask(request.body(body)).await?.success()?;
        Ok(Sent::Whole)
    }

    async fn probe(&self) -> anyhow::Result<()> {
        self.endpoint.probe_host().await
    }

    fn concurrency(&self) -> usize {
        CONCURRENCY
    }
}

fn body(outgoing: &Outgoing) -> Value {
    let message = outgoing.message;
    let mut body = message.fields.clone();
    body.insert("kind".to_owned(), json!(message.kind));
    body.insert("text".to_owned(), json!(message.text));
    body.entry("id").or_insert_with(|| json!(outgoing.id));
    if !outgoing.files.is_empty() {
        let files = outgoing.files.iter().map(|file| {
            let content = STANDARD.encode(&file.content);
            json!({ "name": file.name, "media_type": file.media_type, "content": content })
        });
        body.insert("files".to_owned(), files.collect());
    }
    body.into()
}
