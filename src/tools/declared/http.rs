//! The `http` tool.

use anyhow::{Result, ensure};
use async_trait::async_trait;
use nightdesk_triggers::support::{Problems, Setting, Site, Template};
use reqwest::header::HeaderMap;
use reqwest::{Client, StatusCode};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::{Action, Fault, MAX_OUTPUT, Request};
use crate::http::{describe, read_body};
use crate::settings::{self, Settings};

const FIXED_HOST: &str = "a template may stand in the path and the query, but not in the host";

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct HttpConfig {
    /// Where to send the request; a `{{ argument }}` in its path or query is inserted escaped.
    url: Setting,
    /// Default "POST"; "GET" and "DELETE" send the arguments in the query and not as JSON.
    #[serde(default)]
    method: Method,
    /// Headers to send, whose values may be secrets; default none.
    #[serde(default)]
    headers: Settings,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
enum Method {
    Get,
    #[default]
    Post,
    Put,
    Patch,
    Delete,
}

impl HttpConfig {
    pub(super) fn check(&self, variables: &[String], problems: &mut Problems) {
        settings::check_header_names(&self.headers, &mut problems.at("headers"));
        let mut problems = problems.at("url");
        match self.url.literal() {
            Some(url) if !has_fixed_host(url) => problems.error(FIXED_HOST),
            Some(url) => {
                self.url.check_url(&mut problems);
                Template(url.to_owned()).check(variables, &mut problems);
            }
            None => {}
        }
    }

    pub(super) fn connect(&self, names: &[String], site: &Site) -> Result<Http> {
        let source = site.text(&self.url)?;
        ensure!(has_fixed_host(&source), FIXED_HOST);
        let fixed = site.url(&self.url)?;
        let in_url = names
            .iter()
            .filter(|name| mentions(&source, name))
            .cloned()
            .collect();
        Ok(Http {
            target: match source.contains('{') {
                true => Target::Templated(Template(source)),
                false => Target::Fixed(fixed),
            },
            in_url,
            method: self.method,
            headers: settings::headers(&self.headers, site)?,
            client: site.http.clone(),
        })
    }
}

fn has_fixed_host(url: &str) -> bool {
    let after_scheme = url.split_once("://").map_or(url, |(_, rest)| rest);
    !after_scheme
        .split(['/', '?'])
        .next()
        .is_some_and(|host| host.contains('{'))
}

fn mentions(template: &str, name: &str) -> bool {
    let tags = template
        .split('{')
        .skip(1)
        .filter_map(|tag| Some(tag.split_once('}')?.0));
    tags.flat_map(|tag| tag.split(|c: char| !c.is_alphanumeric() && c != '_' && c != '.'))
        .any(|word| word.split('.').next() == Some(name))
}

enum Target {
    Fixed(Url),
    Templated(Template),
}

pub struct Http {
    target: Target,
    /// The arguments that the URL's template uses.
    in_url: Vec<String>,
    method: Method,
    headers: HeaderMap,
    client: Client,
}

impl Http {
    fn url(&self, request: &Request) -> Result<Url> {
        let text = match &self.target {
            Target::Fixed(url) => return Ok(url.clone()),
            Target::Templated(template) => template.render_url(&request.scope())?,
        };
        // No escaping keeps these from moving up the path.
        let mut segments = text.split('?').next().unwrap_or_default().split('/');
        ensure!(
            !segments.any(|segment| matches!(segment, "." | "..")),
            "`.` and `..` cannot be used in its path"
        );
        Ok(text.parse()?)
    }

    fn query<'a>(&self, request: &'a Request) -> Vec<(&'a str, String)> {
        let mut pairs = Vec::new();
        for (name, value) in request
            .arguments
            .iter()
            .filter(|(name, _)| !self.in_url.contains(name))
        {
            // An undeclared argument could override one that the URL fixes.
            if !request.names.contains(name) {
                continue;
            }
            let values = value
                .as_array()
                .map_or(std::slice::from_ref(value), Vec::as_slice);
            pairs.extend(values.iter().filter_map(|value| match value {
                Value::Null => None,
                Value::String(text) => Some((name.as_str(), text.clone())),
                other => Some((name.as_str(), other.to_string())),
            }));
        }
        pairs
    }
}

#[async_trait]
impl Action for Http {
    async fn perform(&self, request: Request<'_>) -> Result<String, Fault> {
        let url = self.url(&request).map_err(|error| {
            Fault::NotTried(format!(
                "These arguments make no valid URL: {error}. Mend them."
            ))
        })?;
        let builder = match self.method {
            Method::Get => self.client.get(url).query(&self.query(&request)),
            Method::Delete => self.client.delete(url).query(&self.query(&request)),
            Method::Post => self.client.post(url).json(&request.arguments),
            Method::Put => self.client.put(url).json(&request.arguments),
            Method::Patch => self.client.patch(url).json(&request.arguments),
        };
        let builder = builder
            .header("idempotency-key", request.call.idempotency_key)
            .headers(self.headers.clone());
        let response = builder.send().await.map_err(lost)?;
        let status = response.status();
        let body = read_body(response, MAX_OUTPUT).await.map_err(lost)?;
        let mut text = String::from_utf8_lossy(&body.bytes).into_owned();
        if !body.is_whole {
            text += "\n[... truncated: the rest was not read ...]";
        }
        match status {
            _ if status.is_success() && text.is_empty() => Ok(format!("HTTP {status}")),
            _ if status.is_success() => Ok(text),
            // A gateway says so when it has passed the request on and heard nothing back.
            StatusCode::BAD_GATEWAY | StatusCode::GATEWAY_TIMEOUT => {
                Err(Fault::Unknown(format!("a gateway answered HTTP {status}")))
            }
            _ => Err(Fault::Refused(format!("HTTP {status}\n{text}"))),
        }
    }
}

fn lost(error: reqwest::Error) -> Fault {
    if error.is_connect() || error.is_builder() {
        let why = describe(error);
        Fault::NotTried(format!(
            "The service cannot be reached, so nothing was done: {why}. Try later, or report it."
        ))
    } else {
        Fault::Unknown(format!("the connection was lost: {}", describe(error)))
    }
}
