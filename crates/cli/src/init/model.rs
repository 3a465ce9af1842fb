//! The model that `init` writes, and how it finds one.

use std::env;
use std::time::Duration;

use anyhow::Result;
use nightdesk_control::api_error::ApiError;
use nightdesk_host::http;
use nightdesk_models::{ModelConfig, Provider};
use serde_json::{Value, json};
use strum::VariantArray;

/// Where `deploy/local-model/serve` listens.
const OWN_SERVER: &str = "http://127.0.0.1:8089/v1";
const PATIENCE: Duration = Duration::from_secs(2);
const MAX_LISTING_BYTES: usize = 1 << 20;

pub struct Choice {
    /// `None` for a server that is known only by its address.
    pub provider: Option<Provider>,
    pub base_url: Option<String>,
    pub model: Option<String>,
}

impl Choice {
    pub fn of(provider: Provider) -> Self {
        Self {
            provider: Some(provider),
            base_url: None,
            model: None,
        }
    }

    /// A provider whose key is set, or else a server on this machine; and how it was noticed.
    pub async fn notice() -> Option<(Self, String)> {
        let providers = Provider::VARIANTS.iter().copied();
        for provider in providers.clone() {
            if let Some(variable) = provider.preset().key_variable.filter(|name| is_set(name)) {
                return Some((Self::of(provider), format!("{variable} is set")));
            }
        }
        let own = Self {
            base_url: Some(OWN_SERVER.to_owned()),
            ..Self::of(Provider::LlamaCpp)
        };
        let local = providers.filter(|provider| !provider.preset().is_hosted());
        for mut choice in [own].into_iter().chain(local.map(Self::of)) {
            choice.model = choice.usual_model().await;
            if choice.model.is_some() {
                let how = format!("a server answers at {}", choice.address()?);
                return Some((choice, how));
            }
        }
        None
    }

    /// A hosted provider's model to start with, or the first that another server lists.
    pub async fn usual_model(&self) -> Option<String> {
        if let Some(model) = self.provider.and_then(|provider| provider.preset().model) {
            return Some(model.to_owned());
        }
        let client = http::client().no_proxy().timeout(PATIENCE).build().ok()?;
        let url = format!("{}/models", self.address()?.trim_end_matches('/'));
        let response = client.get(url).send().await.ok()?;
        let body = http::read_body(response, MAX_LISTING_BYTES).await.ok()?;
        let listing: Value = serde_json::from_slice(&body.bytes).ok()?;
        let models = listing["data"].as_array()?.iter();
        let mut names = models.filter_map(|model| model["id"].as_str());
        names
            .find(|name| !name.contains("embed"))
            .map(str::to_owned)
    }

    /// The key's variable, if it is still to be set.
    pub fn missing_key(&self) -> Option<&'static str> {
        self.provider?
            .preset()
            .key_variable
            .filter(|name| !is_set(name))
    }

    pub fn table(&self) -> Result<String> {
        if self
            .model
            .as_ref()
            .is_none_or(|name| name.trim().is_empty())
        {
            let address = self.address().unwrap_or_default();
            let message =
                format!("no model is listed at {address}; start its server, or give --model");
            return Err(ApiError::usage(message).into());
        }
        let mut table = String::new();
        if let Some(variable) = self
            .provider
            .and_then(|provider| provider.preset().key_variable)
        {
            table += &format!("# The key is read from {variable}.\n");
        }
        table += "[models.default]\n";
        for (key, value) in [
            (
                "provider",
                self.provider.map(|provider| provider.to_string()),
            ),
            ("base_url", self.base_url.clone()),
            ("model", self.model.clone()),
        ] {
            table.extend(value.map(|value| format!("{key} = {}\n", toml::Value::from(value))));
        }
        Ok(table)
    }

    pub fn has_price(&self) -> bool {
        let provider = self.provider.map(|provider| provider.to_string());
        let table = json!({ "provider": provider, "base_url": self.base_url, "model": self.model });
        serde_json::from_value(table).is_ok_and(|model: ModelConfig| !model.lacks_price())
    }

    fn address(&self) -> Option<&str> {
        self.base_url
            .as_deref()
            .or_else(|| self.provider?.preset().base_url)
    }
}

fn is_set(variable: &str) -> bool {
    env::var(variable).is_ok_and(|value| !value.trim().is_empty())
}
