//! A `[models.NAME]` table.

use std::collections::BTreeMap;
use std::num::NonZeroU16;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use nightdesk_triggers::support::{Period, Problems, Setting, Site};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::adapter::Adapter;
use super::endpoint::Endpoint;
use super::exchange::Profile;
use super::provider::{Api, MediaKind, Preset, Provider, Schemas};
use super::wire::{Anthropic, Chat, Responses};
use super::{Embedder, Model};
use crate::usage::Price;

const IDLE_TIMEOUT: Period = Period::seconds(300);
const MIN_CONTEXT: u64 = 256;
const NO_ADDRESS: &str = r#"name a `provider`, such as "openai", or give the server's `base_url`"#;
/// Request fields that the adapters write, and the key that shapes each, if one does.
const RESERVED_FIELDS: &[(&str, Option<&str>)] = &[
    ("model", Some("model")),
    ("stream", Some("stream")),
    ("tools", Some("hosted_tools")),
    ("max_tokens", Some("max_output")),
    ("max_completion_tokens", Some("max_output")),
    ("max_output_tokens", Some("max_output")),
    ("messages", None),
    ("input", None),
    ("system", None),
    ("instructions", None),
    ("tool_choice", None),
];

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct ModelConfig {
    /// A known provider, which gives the defaults of the other keys. Default: none.
    provider: Option<Provider>,
    /// The model's name at its provider.
    model: Setting,
    /// The wire protocol. Default: the provider's, or else "openai-chat".
    api: Option<Api>,
    /// The API's address, such as `http://127.0.0.1:8089/v1`. Default: the provider's.
    base_url: Option<Setting>,
    /// The API key. Default: the provider's usual environment variable, or else no key.
    api_key: Option<Setting>,
    /// The context window, in tokens. Default: a guess for the provider, or else 128000.
    context: Option<u64>,
    /// The most tokens in one reply, reasoning included. Default: 4096, or a quarter of a smaller window.
    max_output: Option<u64>,
    /// US dollars per million tokens, which dollar limits need. Default: none.
    pub price: Option<Price>,
    /// The model that takes over while this one is out of service. Default: none.
    pub fallback: Option<String>,
    /// The most calls in flight at once. Default: no limit but the number of workers.
    concurrency: Option<NonZeroU16>,
    /// Whether replies are streamed. Default: true.
    stream: Option<bool>,
    /// How long the provider may send nothing before the call is given up. Default: "5m".
    idle_timeout: Option<Period>,
    /// The kinds of file that the model reads. Default: the provider's, or else none.
    media: Option<Vec<MediaKind>>,
    /// Which JSON Schemas the provider enforces. Default: the provider's, or else "answer".
    schemas: Option<Schemas>,
    /// Tools that the provider runs itself, written as its API defines them. Default: none.
    #[serde(default)]
    hosted_tools: Vec<Map<String, Value>>,
    /// Further fields for each request's body, such as `temperature`. Default: none.
    #[serde(default)]
    request: Map<String, Value>,
    /// Further HTTP headers. Default: none.
    #[serde(default)]
    headers: BTreeMap<String, Setting>,
}

impl ModelConfig {
    pub fn context(&self) -> u64 {
        self.context.unwrap_or(self.preset().context)
    }

    pub fn max_output(&self) -> u64 {
        self.max_output.unwrap_or(4096.min(self.context() / 4))
    }

    pub fn takes(&self, media_type: &str) -> bool {
        MediaKind::of(media_type).is_some_and(|kind| self.media().contains(&kind))
    }

    /// The model's name at its provider, or else where that name is read from.
    pub fn label(&self) -> String {
        match &self.model {
            Setting::Text(name) | Setting::Env { env: name } => name.clone(),
            elsewhere => format!("{elsewhere:?}"),
        }
    }

    /// For traces. An unknown server goes by the provider whose protocol it speaks.
    pub fn provider_name(&self) -> &'static str {
        let imitated = match self.api() {
            Api::Anthropic => Provider::Anthropic,
            Api::Chat | Api::Responses => Provider::OpenAi,
        };
        self.provider.unwrap_or(imitated).telemetry_name()
    }

    /// Whether the provider can turn texts into vectors.
    pub fn can_embed(&self) -> bool {
        self.api() != Api::Anthropic
    }

    pub fn check(&self, problems: &mut Problems) {
        match &self.base_url {
            Some(url) => url.check_url(&mut problems.at("base_url")),
            None if self.provider.is_none() => problems.error(NO_ADDRESS),
            None => {}
        }
        if self
            .model
            .literal()
            .is_some_and(|name| name.trim().is_empty())
        {
            problems.at("model").error("must not be empty");
        }
        if self.context() < MIN_CONTEXT {
            let message = format!("is counted in tokens, and must be at least {MIN_CONTEXT}");
            problems.at("context").error(message);
        } else if !(1..self.context()).contains(&self.max_output()) {
            let message = format!("must be above 0 and below `context` ({})", self.context());
            problems.at("max_output").error(message);
        }
        if self.idle_timeout.is_some_and(|period| period.0.is_zero()) {
            problems.at("idle_timeout").error("must be longer than 0s");
        }
        if let Some(price) = self.price {
            let rates = [
                Some(price.input),
                price.cached,
                price.cache_write,
                Some(price.output),
            ];
            if rates.into_iter().flatten().any(|rate| rate < 0.0) {
                problems.at("price").error("must not be negative");
            }
        }
        self.check_additions(problems);
    }

    fn check_additions(&self, problems: &mut Problems) {
        for (field, key) in RESERVED_FIELDS {
            if self.request.contains_key(*field) {
                let advice =
                    key.map_or("remove it".to_owned(), |key| format!("use the key `{key}`"));
                let message = format!("nightdesk writes this field itself; {advice}");
                problems.at("request").at(field).error(message);
            }
        }
        for (index, tool) in self.hosted_tools.iter().enumerate() {
            if !tool.get("type").is_some_and(Value::is_string) {
                let message = r#"needs a `type`, such as "web_search""#;
                problems.at("hosted_tools").at(index).error(message);
            }
        }
        for name in self.headers.keys() {
            if HeaderName::try_from(name).is_err() {
                problems
                    .at("headers")
                    .at(name)
                    .error("is not a valid header name");
            }
        }
    }

    pub fn connect(&self, site: &Site) -> Result<Arc<dyn Model>> {
        let api = self.api();
        let endpoint = self.endpoint(site, api.path())?;
        let model = self.name(site)?;
        // A hosted provider's dialect holds even if only its address was written.
        let dialect = self.provider.or_else(|| Provider::at(&endpoint.url));
        let dialect = dialect.map_or(Preset::UNKNOWN, Provider::preset);
        let host = endpoint.url.host_str().unwrap_or_default();
        let profile = Profile {
            maker: format!("{api} {model} at {host}"),
            model,
            max_output: self.max_output(),
            price: self.price,
            stream: self.stream.unwrap_or(true),
            media: self.media().to_vec(),
            schemas: self.schemas.unwrap_or(dialect.schemas),
            limit_field: dialect.limit_field,
            stand_in: dialect.stand_in,
            hosted_tools: self
                .hosted_tools
                .iter()
                .cloned()
                .map(Value::Object)
                .collect(),
            request: self.request.clone(),
        };
        Ok(match api {
            Api::Chat => Arc::new(Adapter::<Chat>::new(endpoint, profile)),
            Api::Responses => Arc::new(Adapter::<Responses>::new(endpoint, profile)),
            Api::Anthropic => Arc::new(Adapter::<Anthropic>::new(endpoint, profile)),
        })
    }

    pub fn connect_embedder(&self, site: &Site) -> Result<Embedder> {
        Ok(Embedder {
            endpoint: self.endpoint(site, "/embeddings")?,
            model: self.name(site)?,
            request: self.request.clone(),
        })
    }

    fn preset(&self) -> Preset {
        self.provider.map_or(Preset::UNKNOWN, Provider::preset)
    }

    fn api(&self) -> Api {
        self.api.unwrap_or(self.preset().api)
    }

    fn media(&self) -> &[MediaKind] {
        self.media.as_deref().unwrap_or(self.preset().media)
    }

    fn name(&self, site: &Site) -> Result<String> {
        let name = site.text(&self.model).context("cannot read `model`")?;
        ensure!(
            !name.is_empty(),
            "{:?} is empty, and should name a model",
            self.model
        );
        Ok(name)
    }

    fn endpoint(&self, site: &Site, path: &str) -> Result<Endpoint> {
        let base = self
            .base_url
            .clone()
            .or(self.preset().base_url.map(Setting::from));
        let mut url = site
            .url(&base.context(NO_ADDRESS)?)
            .context("cannot read `base_url`")?;
        url.set_path(&joined(url.path(), path));
        Ok(Endpoint::new(
            site,
            url,
            self.request_headers(site)?,
            self.idle_timeout.unwrap_or(IDLE_TIMEOUT),
            self.concurrency,
        ))
    }

    fn request_headers(&self, site: &Site) -> Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        let mut add = |name: &str, value: &str| {
            let mut value = HeaderValue::try_from(value).with_context(|| {
                format!("the value for the header {name} is not one plain line")
            })?;
            value.set_sensitive(true);
            headers.insert(HeaderName::try_from(name)?, value);
            anyhow::Ok(())
        };
        let usual = self.preset().key_variable.map(|name| Setting::Env {
            env: name.to_owned(),
        });
        if let Some(key) = self.api_key.as_ref().or(usual.as_ref()) {
            let key = site.secret(key).context("cannot read `api_key`")?;
            match self.api() {
                Api::Anthropic => add("x-api-key", &key)?,
                Api::Chat | Api::Responses => {
                    add(AUTHORIZATION.as_str(), &format!("Bearer {key}"))?
                }
            }
        }
        if self.api() == Api::Anthropic {
            // The older of the two versions, which compatible servers know as well.
            add("anthropic-version", "2023-06-01")?;
        }
        for (name, setting) in &self.headers {
            let value = match setting {
                Setting::Text(_) => site.text(setting),
                _ => site.secret(setting),
            };
            add(
                name,
                &value.with_context(|| format!("cannot read the header {name}"))?,
            )?;
        }
        Ok(headers)
    }
}

/// People paste a base URL with a trailing slash, or with some or all of `path` already on it.
fn joined(base: &str, path: &str) -> String {
    let base = base.trim_end_matches('/');
    let ends = path
        .match_indices('/')
        .map(|(end, _)| end)
        .chain([path.len()]);
    let shared = ends.filter(|end| base.ends_with(&path[..*end])).max();
    format!("{base}{}", &path[shared.unwrap_or(0)..])
}
