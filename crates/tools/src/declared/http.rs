//! The `http` tool.

use std::sync::{Arc, OnceLock};

use anyhow::{Result, ensure};
use async_trait::async_trait;
use nightdesk_core::problems::Problems;
use nightdesk_core::template::Template;
use nightdesk_core::tool::{Extent, Output};
use nightdesk_host::descriptors::is_shortage;
use nightdesk_host::environment::Environment;
use nightdesk_host::headers::{self, Settings};
use nightdesk_host::http::{charset, describe, is_refusal, passing, read_body};
use nightdesk_host::setting::Setting;
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use reqwest::{Client, RequestBuilder, Response, StatusCode};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::{Action, CallError, MAX_OUTPUT, Request, Terms, bind};
use crate::decode::{cut_at, decode};

const FIXED_HOST: &str = "a template may stand in the path and the query, but not in the host";

#[derive(Clone, Deserialize, JsonSchema)]
pub struct HttpConfig {
    /// Where to send the request; a `{{ argument }}` in its path or query is inserted escaped.
    url: Setting,
    /// Default "POST"; "GET" and "DELETE" send the arguments in the query and not as JSON.
    #[serde(default)]
    method: Method,
    /// Headers to send, whose values may be secrets; default none.
    #[serde(default)]
    headers: Settings,
    /// The text of `url`, once it has been read.
    #[serde(skip)]
    read_url: Arc<OnceLock<Template>>,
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

/// Leaves out `read_url`, which may hold a key.
impl std::fmt::Debug for HttpConfig {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?} to {:?}", self.method, self.url)
    }
}

impl HttpConfig {
    pub(super) fn check(&self, terms: &Terms, problems: &mut Problems) {
        headers::check_header_names(&self.headers, &mut problems.at("headers"));
        terms.check_no_templates(&self.headers, &mut problems.at("headers"));
        let mut problems = problems.at("url");
        match self.url.literal() {
            Some(url) if !has_fixed_host(url) => problems.error(FIXED_HOST),
            Some(url) => {
                self.url.check_url(&mut problems);
                Template(url.to_owned()).check(&terms.variables(), &mut problems);
            }
            None => {}
        }
    }

    pub(super) fn templates(&self) -> Vec<Template> {
        let written = self.url.literal().map(|url| Template(url.to_owned()));
        Vec::from_iter(written.or_else(|| self.read_url.get().cloned()))
    }

    pub(super) fn connect(&self, names: &[String], environment: &Environment) -> Result<Http> {
        let source = environment.text(&self.url)?;
        ensure!(has_fixed_host(&source), FIXED_HOST);
        let fixed = environment.keyed_url(&self.url)?;
        let references = self
            .read_url
            .get_or_init(|| Template(source.clone()))
            .references(names);
        let mut in_url = names.to_vec();
        in_url.retain(|name| references.iter().any(|used| used.path[0] == *name));
        Ok(Http {
            target: match source.contains('{') {
                true => Target::Templated(Template(source)),
                false => Target::Fixed(fixed),
            },
            in_url,
            method: self.method,
            headers: headers::headers(&self.headers, environment)?,
            renewable: self
                .headers
                .values()
                .any(|value| matches!(value, Setting::Command { .. }))
                .then(|| (self.headers.clone(), environment.clone())),
            client: environment.http.clone(),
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
    /// Set if a command prints one of the headers.
    renewable: Option<(Settings, Environment)>,
    client: Client,
}

impl Http {
    /// A 401 says that nothing was done, so the request is sent once more with a new token.
    async fn send(&self, request: RequestBuilder) -> Result<Response, CallError> {
        let (Some((headers, environment)), Some(again)) = (&self.renewable, request.try_clone())
        else {
            return request
                .headers(self.headers.clone())
                .send()
                .await
                .map_err(lost);
        };
        let current = async || {
            let headers = headers::fresh_headers(headers, environment).await;
            headers.map_err(|error| CallError::NotTried(format!("Nothing was done: {error:#}.")))
        };
        let sent = current().await?;
        let response = request.headers(sent.clone()).send().await.map_err(lost)?;
        if response.status() != StatusCode::UNAUTHORIZED {
            return Ok(response);
        }
        headers::refuse(&sent, &environment.commands);
        match current().await? {
            renewed if renewed == sent => Ok(response),
            renewed => again.headers(renewed).send().await.map_err(lost),
        }
    }

    fn url(&self, request: &Request) -> Result<Url, CallError> {
        let template = match &self.target {
            Target::Fixed(url) => return Ok(url.clone()),
            Target::Templated(template) => template,
        };
        let invalid = |why: &str| {
            CallError::NotTried(format!(
                "These arguments make no valid URL: {why}. Mend them."
            ))
        };
        let text = request.fill(template, Template::render_url)?;
        // `/orders/` is another resource than `/orders/7`, and often a list of everyone's.
        let mut used = template.references(request.names);
        used.extend(bind::from_event(template));
        let scope = request.variables(template).scope_without_blanks(&used);
        if let Some(gap) = template
            .first_gap(&scope)
            .filter(|gap| !gap.before.contains('?'))
        {
            return Err(invalid(&format!(
                "its path cannot have a blank part ({})",
                gap.error
            )));
        }
        // `.` and `..` change the path however they are escaped.
        let mut segments = text.split('?').next().unwrap_or_default().split('/');
        if segments.any(|segment| matches!(segment, "." | "..")) {
            return Err(invalid("`.` and `..` cannot be used in its path"));
        }
        Url::parse(&text).map_err(|error| invalid(&error.to_string()))
    }

    fn query<'a>(&self, request: &'a Request) -> Result<Vec<(&'a str, String)>, CallError> {
        let mut pairs = Vec::new();
        for (name, value) in request
            .arguments
            .iter()
            .filter(|(name, _)| !self.in_url.contains(name))
        {
            // Sent, it could override one that the URL fixes. Dropped, it would filter nothing.
            if !request.names.contains(name) && !request.schema.declares(name) && !value.is_null() {
                return Err(CallError::NotTried(format!(
                    "Bad arguments: unknown argument `{name}`. Call again without it."
                )));
            }
            let values = value
                .as_array()
                .map_or(std::slice::from_ref(value), Vec::as_slice);
            let is_needed = matches!(self.method, Method::Delete) || request.schema.requires(name);
            if values.is_empty() && is_needed {
                return Err(CallError::NotTried(format!(
                    "Nothing was done, as `{name}` is an empty list. Sent without it, the request could mean everything."
                )));
            }
            pairs.extend(values.iter().filter_map(|value| match value {
                Value::Null => None,
                Value::String(text) => Some((name.as_str(), text.clone())),
                other => Some((name.as_str(), other.to_string())),
            }));
        }
        Ok(pairs)
    }
}

#[async_trait]
impl Action for Http {
    async fn perform(&self, request: Request<'_>) -> Result<Output, CallError> {
        let url = self.url(&request)?;
        let with_json = |method| {
            let builder = self.client.request(method, url.clone());
            builder
                .header(CONTENT_TYPE, "application/json")
                .body(request.json())
        };
        let builder = match self.method {
            Method::Get => self.client.get(url).query(&self.query(&request)?),
            Method::Delete => self.client.delete(url).query(&self.query(&request)?),
            Method::Post => with_json(reqwest::Method::POST),
            Method::Put => with_json(reqwest::Method::PUT),
            Method::Patch => with_json(reqwest::Method::PATCH),
        };
        let response = self
            .send(builder.header("idempotency-key", request.call.idempotency_key))
            .await?;
        let (status, retry_after) = (response.status(), passing(&response));
        let mut output = Output {
            retry_after,
            ..body(response).await
        };
        if output.text.is_empty() {
            output.text = format!("HTTP {status}");
        } else if !status.is_success() {
            output.text.insert_str(0, &format!("HTTP {status}\n"));
        }
        match status {
            _ if status.is_success() => Ok(output),
            _ if is_refusal(status.as_u16()) => Err(CallError::Refused(output)),
            _ => Err(CallError::Failed(output)),
        }
    }
}

/// The status has told the outcome already, so a body that is lost changes only the extent.
async fn body(response: Response) -> Output {
    let charset = charset(response.headers());
    match read_body(response, MAX_OUTPUT).await {
        Ok(body) if body.is_whole => decode(&body.bytes, charset),
        Ok(body) => Output {
            extent: cut_at(MAX_OUTPUT),
            ..decode(&body.bytes, charset)
        },
        Err(error) => Output {
            extent: Extent::Partial(format!("the answer's body was lost: {}", describe(error))),
            ..Output::default()
        },
    }
}

fn lost(error: reqwest::Error) -> CallError {
    if error.is_connect() && is_shortage(&error) {
        CallError::Shortage(describe(error))
    } else if error.is_connect() || error.is_builder() {
        let (is_away, why) = (error.is_connect(), describe(error));
        let why = format!(
            "The service cannot be reached, so nothing was done: {why}. Try later, or report it."
        );
        match is_away {
            true => CallError::Unreachable(why),
            false => CallError::NotTried(why),
        }
    } else {
        CallError::Lost(format!("the connection was lost: {}", describe(error)))
    }
}
