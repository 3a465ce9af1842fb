//! `[daemon.traces]`

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use nightdesk_host::environment::Environment;
use nightdesk_host::setting::Setting;
use reqwest::RequestBuilder;
use reqwest::header::{HeaderName, HeaderValue};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct TracesConfig {
    /// Where traces are posted as OTLP/HTTP JSON, such as `http://127.0.0.1:4318/v1/traces`.
    pub url: Setting,
    /// Further HTTP headers, such as a key. Default: none.
    #[serde(default)]
    headers: BTreeMap<String, Setting>,
    /// Whether spans carry prompts, replies, arguments, results and errors' texts. Default: false.
    #[serde(default)]
    pub content: bool,
}

impl TracesConfig {
    pub fn request(&self, environment: &Environment) -> Result<RequestBuilder> {
        let mut request = environment.http.post(environment.url(&self.url)?);
        for (name, setting) in &self.headers {
            let value = environment.named(name, setting)?;
            let invalid = || format!("the header `{name}` is not valid in HTTP");
            request = request.header(
                HeaderName::try_from(name).with_context(invalid)?,
                HeaderValue::try_from(value).with_context(invalid)?,
            );
        }
        Ok(request)
    }
}
