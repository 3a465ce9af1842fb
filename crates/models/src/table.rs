//! A `[models.NAME]` table, as it is written.

use std::collections::BTreeMap;
use std::num::NonZeroU16;

use nightdesk_core::problems::Problems;
use nightdesk_core::units::Period;
use nightdesk_core::usage::Price;
use nightdesk_host::setting::Setting;
use reqwest::header::HeaderName;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use crate::address::NO_ADDRESS;
use crate::provider::{Api, MediaKind, Provider, Schemas};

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
pub struct Table {
    /// A known provider, which gives the defaults of the other keys. Default: none.
    pub provider: Option<Provider>,
    /// The model's name at its provider.
    pub model: Setting,
    /// The wire protocol. Default: the provider's, or else "openai-chat".
    pub api: Option<Api>,
    /// The API's address, such as `http://127.0.0.1:8089/v1`. Default: the provider's.
    pub base_url: Option<Setting>,
    /// The API key. Default: the provider's usual environment variable, or else no key.
    pub api_key: Option<Setting>,
    /// The context window, in tokens. Default: the model's, or else a guess for the provider.
    pub context: Option<u64>,
    /// The most tokens in one reply, reasoning included. Default: up to 32000 for a hosted model, and 4096 for any other.
    pub max_output: Option<u64>,
    /// US dollars per million tokens, which dollar limits need. Default: the model's list price, if it is known.
    pub price: Option<Price>,
    /// The model that takes over while this one is out of service. Default: none.
    pub fallback: Option<String>,
    /// The most calls in flight at once. Default: no limit but the number of workers.
    pub concurrency: Option<NonZeroU16>,
    /// Whether replies are streamed. Default: true.
    pub stream: Option<bool>,
    /// How long the provider may send nothing before the call is given up. Default: "5m".
    pub idle_timeout: Option<Period>,
    /// The kinds of file that the model reads. Default: the model's, or else the provider's.
    pub media: Option<Vec<MediaKind>>,
    /// Which JSON Schemas the provider enforces. Default: the provider's, or else "answer".
    pub schemas: Option<Schemas>,
    /// Tools that the provider runs itself, written as its API defines them. Default: none.
    #[serde(default)]
    pub hosted_tools: Vec<Map<String, Value>>,
    /// Further fields for each request's body, such as `temperature`. Default: none.
    #[serde(default)]
    pub request: Map<String, Value>,
    /// Further HTTP headers. Default: none.
    #[serde(default)]
    pub headers: BTreeMap<String, Setting>,
}

impl Table {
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
        if self.idle_timeout.is_some_and(|period| period.0.is_zero()) {
            problems.at("idle_timeout").error("must be longer than 0s");
        }
        let rates = self
            .price
            .map(|price| [price.rates(0), price.rates(u64::MAX)]);
        if rates.iter().flatten().flatten().any(|rate| *rate < 0.0) {
            problems.at("price").error("must not be negative");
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
}
