//! POSTs messages as JSON.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Context;
use async_trait::async_trait;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use nightdesk_triggers::support::{Clock, Problems, Setting, Site};
use nightdesk_triggers::webhook::StandardKey;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::chat::endpoint::{Endpoint, check_url};
use super::{Channel, ChannelSettings, Parcel, SendError, Sent};

const CONCURRENCY: usize = 32;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct WebhookSettings {
    /// Where to POST; required.
    url: Setting,
    /// A `whsec_` secret with which to sign as Standard Webhooks; default: unsigned.
    secret: Option<Setting>,
    /// Further headers, such as Authorization; default: none.
    #[serde(default)]
    headers: BTreeMap<String, Setting>,
}

impl ChannelSettings for WebhookSettings {
    fn check(&self, problems: &mut Problems) {
        check_url(&self.url, &mut problems.at("url"));
        if let Some(secret) = self.secret.as_ref().and_then(Setting::literal)
            && let Err(error) = StandardKey::new(secret.trim())
        {
            problems.at("secret").error(error);
        }
        for name in self.headers.keys() {
            if HeaderName::try_from(name).is_err() {
                let message = format!("`{name}` is not a header's name");
                problems.at("headers").at(name).error(message);
            }
        }
    }

    fn connect(&self, site: &Site) -> anyhow::Result<Arc<dyn Channel>> {
        let mut headers = HeaderMap::new();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        for (name, setting) in &self.headers {
            let is_secret =
                setting.literal().is_none() || name.eq_ignore_ascii_case("authorization");
            let text = if is_secret {
                site.secret(setting)?
            } else {
                site.text(setting)?
            };
            let value = HeaderValue::try_from(text)
                .with_context(|| format!("{setting:?} cannot be sent as the header {name}"))?;
            headers.insert(HeaderName::try_from(name)?, value);
        }
        let key = self.secret.as_ref().map(|setting| {
            StandardKey::new(&site.secret(setting)?)
                .with_context(|| format!("cannot use {setting:?}"))
        });
        Ok(Arc::new(Webhook {
            endpoint: match self.url.literal() {
                Some(_) => Endpoint::new(site, site.url(&self.url)?),
                None => Endpoint::secret(site, &self.url)?,
            },
            headers,
            key: key.transpose()?,
            clock: site.clock.clone(),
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
    async fn send(&self, parcel: &Parcel<'_>, _: usize) -> Result<Sent, SendError> {
        let body = serde_json::to_vec(&body(parcel))
            .map_err(|error| SendError::Permanent(error.to_string()))?;
        let mut request = (self.endpoint.post())
            .headers(self.headers.clone())
            .header("Idempotency-Key", parcel.id);
        if let Some(key) = &self.key {
            // The time of this attempt: a receiver refuses an old one as a replay.
            let now = self.clock.now().as_second();
            request = request
                .header("webhook-id", parcel.id)
                .header("webhook-timestamp", now)
                .header("webhook-signature", key.sign(parcel.id, now, &body));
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

fn body(parcel: &Parcel) -> Value {
    let message = parcel.message;
    let mut body = message.fields.clone();
    body.insert("kind".to_owned(), json!(message.kind));
    body.insert("text".to_owned(), json!(message.text));
    body.entry("id").or_insert_with(|| json!(parcel.id));
    if !parcel.files.is_empty() {
        let files = parcel.files.iter().map(|file| {
            let content = STANDARD.encode(&file.content);
            json!({ "name": file.name, "media_type": file.media_type, "content": content })
        });
        body.insert("files".to_owned(), files.collect());
    }
    body.into()
}
