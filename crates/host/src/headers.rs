//! Headers and environment variables, as declared tools, MCP servers and the webhook channel take them.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use nightdesk_core::problems::Problems;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

use crate::commands::Commands;
use crate::environment::Environment;
use crate::setting::Setting;

pub type Settings = BTreeMap<String, Setting>;

pub fn variables(settings: &Settings, environment: &Environment) -> Result<Vec<(String, String)>> {
    let read = |(name, setting): (&String, &Setting)| {
        let value = environment.named(name, setting);
        Ok((
            name.clone(),
            value.with_context(|| format!("cannot set {name}"))?,
        ))
    };
    settings.iter().map(read).collect()
}

pub fn headers(settings: &Settings, environment: &Environment) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for (name, text) in variables(settings, environment)? {
        let mut value = HeaderValue::try_from(text)
            .with_context(|| format!("the value of {name} cannot be sent in a header"))?;
        value.set_sensitive(true);
        headers.insert(HeaderName::try_from(name)?, value);
    }
    Ok(headers)
}

/// A service has answered these headers with 401. True if one of them can be fetched anew.
pub fn refuse(headers: &HeaderMap, commands: &Commands) -> bool {
    let values = Vec::from_iter(headers.values().filter_map(|value| value.to_str().ok()));
    commands.refuse(&values.join("\n"))
}

/// Like [`headers`], after running the commands that are due.
pub async fn fresh_headers(settings: &Settings, environment: &Environment) -> Result<HeaderMap> {
    refresh(settings, environment).await;
    headers(settings, environment)
}

/// Like [`variables`], after running the commands that are due.
pub async fn fresh_variables(
    settings: &Settings,
    environment: &Environment,
) -> Result<Vec<(String, String)>> {
    refresh(settings, environment).await;
    variables(settings, environment)
}

async fn refresh(settings: &Settings, environment: &Environment) {
    for setting in settings.values() {
        if let Err(error) = environment.refresh(setting).await {
            tracing::warn!("{error:#}");
        }
    }
}

/// The variables of a program. They are read for each start, as a token may have been renewed.
#[derive(Clone)]
pub struct Variables {
    pub settings: Settings,
    pub environment: Environment,
}

impl Variables {
    pub async fn read(&self) -> Result<Vec<(String, String)>> {
        fresh_variables(&self.settings, &self.environment).await
    }
}

pub fn check_header_names(settings: &Settings, problems: &mut Problems) {
    for name in settings
        .keys()
        .filter(|name| HeaderName::try_from(*name).is_err())
    {
        problems
            .at(name)
            .error(format!("`{name}` is not a valid header name"));
    }
}

pub fn check_variable_names<'a>(names: impl Iterator<Item = &'a String>, problems: &mut Problems) {
    for name in names.filter(|name| name.is_empty() || name.contains(['=', '\0'])) {
        problems
            .at(name)
            .error(format!("`{name}` is not a valid name for a variable"));
    }
}
