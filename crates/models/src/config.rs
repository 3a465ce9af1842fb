//! A model's settings: its table, then the catalogue, then its provider's preset.

use std::env;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use nightdesk_core::policy::{MODEST_OUTPUT, ModelPolicy};
use nightdesk_core::problems::Problems;
use nightdesk_core::run::Window;
use nightdesk_core::units::Period;
use nightdesk_core::usage::Price;
use nightdesk_host::environment::Environment;
use nightdesk_host::model::{Embedder, Model};
use nightdesk_host::setting::Setting;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use crate::adapter::Adapter;
use crate::address;
use crate::catalogue::{self, Entry};
use crate::embedder::OpenAiEmbedder;
use crate::endpoint::Endpoint;
use crate::exchange::Profile;
use crate::key::{Key, Scheme};
use crate::provider::{Api, MediaKind, Preset, Provider};
use crate::table::Table;
use crate::wire::{Anthropic, Chat, Responses};

const IDLE_TIMEOUT: Period = Period::seconds(300);
const MIN_CONTEXT: u64 = 256;
/// Reasoning counts as output, and OpenAI advises room for at least 25,000 tokens of it.
const HOSTED_OUTPUT: u64 = 32_000;
/// The fields of `request` that mean the same in both of OpenAI's protocols, or in Responses alone.
const RESPONSES_FIELDS: &[&str] = &[
    "metadata",
    "parallel_tool_calls",
    "prompt_cache_key",
    "reasoning",
    "safety_identifier",
    "service_tier",
    "temperature",
    "text",
    "top_p",
    "user",
];

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(from = "Table")]
#[schemars(with = "Table")]
pub struct ModelConfig {
    pub price: Option<Price>,
    pub fallback: Option<String>,
    table: Table,
    /// The provider that is named, or else the one whose address is given.
    provider: Option<Provider>,
    entry: Option<Entry>,
}

impl From<Table> for ModelConfig {
    fn from(table: Table) -> Self {
        let at_address = || Provider::at(&peek(table.base_url.as_ref()?)?.parse().ok()?);
        let provider = table.provider.or_else(at_address);
        let entry = peek(&table.model).and_then(|name| catalogue::find(provider, &name));
        Self {
            price: table.price.or(entry.as_ref().and_then(|entry| entry.price)),
            fallback: table.fallback.clone(),
            table,
            provider,
            entry,
        }
    }
}

impl ModelConfig {
    pub fn is_in_catalogue(&self) -> bool {
        self.entry.is_some()
    }

    pub fn context(&self) -> u64 {
        let listed = self.entry.as_ref().map(|entry| entry.context);
        let known = self.table.context.or(listed);
        known.unwrap_or(self.preset().context)
    }

    pub fn max_output(&self) -> u64 {
        let most = match &self.entry {
            Some(entry) => entry.max_output.unwrap_or(u64::MAX).min(HOSTED_OUTPUT),
            None if self.preset().is_hosted() => HOSTED_OUTPUT,
            None => MODEST_OUTPUT,
        };
        self.table
            .max_output
            .unwrap_or(most.min(self.context() / 4))
    }

    pub fn policy(&self) -> ModelPolicy {
        ModelPolicy {
            window: Window {
                context: self.context(),
                max_output: self.max_output(),
            },
            has_fixed_output: self.table.max_output.is_some(),
            price: self.price,
            fallback: self.fallback.clone(),
            concurrency: self.table.concurrency.map(|most| most.get().into()),
            media_types: self
                .media()
                .into_iter()
                .flat_map(MediaKind::types)
                .copied()
                .collect(),
        }
    }

    /// False while the model's name is in a variable that this process lacks.
    pub fn lacks_price(&self) -> bool {
        let is_unset =
            matches!(self.table.model, Setting::Env { .. }) && self.peek_name().is_empty();
        self.price.is_none() && !is_unset
    }

    pub fn takes(&self, media_type: &str) -> bool {
        MediaKind::of(media_type).is_some_and(|kind| self.media().contains(&kind))
    }

    /// The model's name at its provider, or else where that name is read from.
    pub fn label(&self) -> String {
        match &self.table.model {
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

    /// The port of a server on this machine.
    pub fn local_port(&self) -> Option<u16> {
        let url = self.peek_url()?;
        let is_local = matches!(url.host_str()?, "127.0.0.1" | "localhost" | "0.0.0.0");
        url.port().filter(|_| is_local)
    }

    pub fn check(&self, problems: &mut Problems) {
        self.table.check(problems);
        let is_window_known = self.table.context.is_some() || !self.peek_name().is_empty();
        if self.context() < MIN_CONTEXT {
            let message = format!("is counted in tokens, and must be at least {MIN_CONTEXT}");
            problems.at("context").error(message);
        } else if self.max_output() == 0 || (is_window_known && self.max_output() >= self.context())
        {
            let message = format!("must be above 0 and below `context` ({})", self.context());
            problems.at("max_output").error(message);
        }
        let today = TimeZone::UTC.to_datetime(Timestamp::now()).date();
        let retires = self.entry.as_ref().and_then(|entry| entry.retires);
        if let Some((day, successor)) = retires.filter(|day| *day <= today).zip(self.preset().model)
        {
            let message = format!("was to be shut down on {day}; a current model is `{successor}`");
            problems.at("model").warning(message);
        }
    }

    pub fn connect(&self, environment: &Environment) -> Result<Arc<dyn Model>> {
        let (api, table) = (self.api(), &self.table);
        let endpoint = self.endpoint(environment, api.path())?;
        let model = self.name(environment)?;
        // An address that is read from a file was not known when the config was checked.
        let provider = self.provider.or_else(|| Provider::at(&endpoint.url));
        let preset = provider.map_or(Preset::UNKNOWN, Provider::preset);
        let host = endpoint.url.host_str().unwrap_or_default();
        let is_listed = self.entry.is_some() && self.provider.is_some();
        let profile = Profile {
            maker: format!("{api} {model} at {host}"),
            model,
            max_output: self.max_output(),
            is_max_output_a_guess: table.max_output.is_none() && !is_listed,
            price: table.price,
            list_price: self.price,
            stream: table.stream.unwrap_or(true),
            media: self.media(),
            schemas: table.schemas.unwrap_or(preset.schemas),
            dialect: preset.dialect,
            hosted_tools: table
                .hosted_tools
                .iter()
                .cloned()
                .map(Value::Object)
                .collect(),
            request: table.request.clone(),
        };
        Ok(match api {
            Api::Chat => Arc::new(Adapter::<Chat>::new(endpoint, profile)),
            Api::Responses => Arc::new(Adapter::<Responses>::new(endpoint, profile)),
            Api::Anthropic => Arc::new(Adapter::<Anthropic>::new(endpoint, profile)),
        })
    }

    pub fn connect_embedder(&self, environment: &Environment) -> Result<Box<dyn Embedder>> {
        anyhow::ensure!(self.can_embed(), "its API has no embeddings");
        Ok(Box::new(OpenAiEmbedder {
            endpoint: self.endpoint(environment, "/embeddings")?,
            model: self.name(environment)?,
            request: self.table.request.clone(),
            price: self.price,
        }))
    }

    fn preset(&self) -> Preset {
        let preset = |provider: Provider| provider.preset_for(&self.peek_name());
        self.provider.map_or(Preset::UNKNOWN, preset)
    }

    pub fn api(&self) -> Api {
        self.table.api.unwrap_or_else(|| match self.table.provider {
            Some(_) => self.preset().api,
            None if self.provider == Some(Provider::OpenAi) && self.suits_responses() => {
                Api::Responses
            }
            None => Api::Chat,
        })
    }

    /// OpenAI's newer models take tools only through Responses, but the table's settings may be
    /// written for Chat Completions.
    fn suits_responses(&self) -> bool {
        let mut fields = self.table.request.keys();
        fields.all(|field| RESPONSES_FIELDS.contains(&field.as_str()))
            && self
                .peek_url()
                .is_some_and(|url| !url.path().contains("/chat"))
    }

    fn media(&self) -> Vec<MediaKind> {
        let usual = self.table.provider.map(|provider| provider.preset().media);
        let default = || match (usual, &self.entry) {
            (None, _) => Vec::new(),
            (Some(usual), None) => usual.to_vec(),
            // Most providers read a PDF only through an API of their own.
            (Some(usual), Some(entry)) => {
                let is_carried =
                    |kind: &MediaKind| *kind == MediaKind::Image || usual.contains(kind);
                entry.media.iter().copied().filter(is_carried).collect()
            }
        };
        self.table.media.clone().unwrap_or_else(default)
    }

    fn peek_name(&self) -> String {
        peek(&self.table.model).unwrap_or_default()
    }

    fn peek_url(&self) -> Option<Url> {
        let written = self.table.base_url.as_ref();
        let url = written.map_or_else(|| address::usual(self.provider).ok(), peek);
        url?.parse().ok()
    }

    fn name(&self, environment: &Environment) -> Result<String> {
        let setting = &self.table.model;
        let name = environment.text(setting).context("cannot read `model`")?;
        ensure!(
            !name.is_empty(),
            "{setting:?} is empty, and should name a model"
        );
        Ok(name)
    }

    fn endpoint(&self, environment: &Environment, path: &str) -> Result<Endpoint> {
        let base = match &self.table.base_url {
            Some(written) => written.clone(),
            None => Setting::Text(address::usual(self.provider)?),
        };
        let mut url = environment.url(&base).context("cannot read `base_url`")?;
        if url.path() == "/" {
            url.set_path(self.preset().root);
        }
        url.set_path(&address::joined(url.path(), path));
        Ok(Endpoint::new(
            environment,
            url,
            self.key(environment)?,
            self.headers(environment)?,
            self.table.idle_timeout.unwrap_or(IDLE_TIMEOUT),
            self.table.concurrency,
        ))
    }

    fn key(&self, environment: &Environment) -> Result<Option<Key>> {
        let variable = self
            .table
            .provider
            .and_then(|named| named.preset().key_variable);
        let usual = variable.map(|name| Setting::Env {
            env: name.to_owned(),
        });
        let scheme = match self.api() {
            Api::Anthropic if self.provider != Some(Provider::Bedrock) => Scheme::ApiKey,
            _ => Scheme::Bearer,
        };
        let setting = self.table.api_key.clone().or(usual);
        setting
            .map(|setting| Key::new(environment, setting, scheme))
            .transpose()
    }

    fn headers(&self, environment: &Environment) -> Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        if self.api() == Api::Anthropic {
            // The older of the two versions, which compatible servers know as well.
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        for (name, setting) in &self.table.headers {
            let text = environment.named(name, setting);
            let text = text.with_context(|| format!("cannot read the header {name}"))?;
            let mut value = HeaderValue::try_from(text).with_context(|| {
                format!("the value for the header {name} is not one plain line")
            })?;
            value.set_sensitive(true);
            headers.insert(HeaderName::try_from(name)?, value);
        }
        Ok(headers)
    }
}

/// A setting's text, if it can be had while the config is read.
fn peek(setting: &Setting) -> Option<String> {
    let text = match setting {
        Setting::Env { env } => env::var(env).ok()?,
        other => other.literal()?.to_owned(),
    };
    Some(text.trim().to_owned())
}
