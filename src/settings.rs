//! Headers and environment variables, as declared tools, MCP servers and the webhook channel take them.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use nightdesk_triggers::support::{Problems, Setting, Site};
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};

pub type Settings = BTreeMap<String, Setting>;

pub fn variables(settings: &Settings, site: &Site) -> Result<Vec<(String, String)>> {
    let read = |(name, setting): (&String, &Setting)| {
        let value = site.named(name, setting);
        Ok((
            name.clone(),
            value.with_context(|| format!("cannot set {name}"))?,
        ))
    };
    settings.iter().map(read).collect()
}

pub fn headers(settings: &Settings, site: &Site) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    for (name, text) in variables(settings, site)? {
        // A server that echoes a credential may leave out its scheme.
        if let Some(("Bearer" | "Basic" | "Token" | "token", credential)) = text.split_once(' ') {
            site.secrets.add(credential);
        }
        let mut value = HeaderValue::try_from(text)
            .with_context(|| format!("the value of {name} cannot be sent in a header"))?;
        value.set_sensitive(true);
        headers.insert(HeaderName::try_from(name)?, value);
    }
    Ok(headers)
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
