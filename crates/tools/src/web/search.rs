//! The `web_search` tool.

use anyhow::{Context, Result, anyhow, bail, ensure};
use async_trait::async_trait;
use nightdesk_core::model::ToolSpec;
use nightdesk_core::problems::Problems;
use nightdesk_core::text::excerpt;
use nightdesk_core::tool::{Output, Reach, SideEffect, ToolError, ToolPolicy, spec_for};
use nightdesk_host::environment::Environment;
use nightdesk_host::http::{describe, read_body};
use nightdesk_host::setting::Setting;
use nightdesk_host::tool::{Call, Tool};
use reqwest::header::{ACCEPT, HeaderMap, HeaderValue};
use reqwest::{Client, StatusCode};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use url::Url;

pub const NAME: &str = "web_search";
const BRAVE: &str = "https://api.search.brave.com";
const MAX_RESULTS: usize = 8;
const MAX_ANSWER: usize = 4 << 20;

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum SearchConfig {
    /// A SearXNG instance that has `json` among its `search.formats`.
    Searxng {
        /// The instance's address.
        url: Setting,
    },
    /// The Brave Search API.
    Brave {
        /// The subscription token.
        api_key: Setting,
        /// The API's address; default Brave's own.
        url: Option<Setting>,
    },
}

impl SearchConfig {
    pub fn check(&self, problems: &mut Problems) {
        if let Self::Searxng { url } | Self::Brave { url: Some(url), .. } = self {
            url.check_url(&mut problems.at("url"));
        }
    }

    pub(super) fn connect(&self, environment: &Environment) -> Result<WebSearch> {
        let mut headers =
            HeaderMap::from_iter([(ACCEPT, HeaderValue::from_static("application/json"))]);
        let (base, dialect) = match self {
            Self::Searxng { url } => (url.clone(), &SEARXNG_DIALECT),
            Self::Brave { api_key, url } => {
                headers.insert(
                    "x-subscription-token",
                    environment.secret(api_key)?.try_into()?,
                );
                (url.clone().unwrap_or(BRAVE.into()), &BRAVE_DIALECT)
            }
        };
        let mut url = environment.keyed_url(&base)?;
        let root = url
            .path()
            .trim_end_matches('/')
            .trim_end_matches(dialect.path);
        url.set_path(&format!("{root}{}", dialect.path));
        url.query_pairs_mut().extend_pairs([dialect.option]);
        Ok(WebSearch {
            spec: spec_for::<Arguments>(
                NAME,
                "Search the web. Gives titles, addresses and short excerpts.",
            ),
            client: environment.http.clone(),
            url,
            headers,
            dialect,
        })
    }
}

/// All that differs between the services.
struct Dialect {
    path: &'static str,
    option: (&'static str, &'static str),
    /// A JSON pointer to the list of results.
    results: &'static str,
    excerpt: &'static str,
    when_refused: &'static str,
}

const SEARXNG_DIALECT: Dialect = Dialect {
    path: "/search",
    option: ("format", "json"),
    results: "/results",
    excerpt: "content",
    when_refused: "add `json` to `search.formats` in SearXNG's settings.yml",
};

const BRAVE_DIALECT: Dialect = Dialect {
    path: "/res/v1/web/search",
    option: ("text_decorations", "false"),
    results: "/web/results",
    excerpt: "description",
    when_refused: "check `search.api_key`, and that the query is short",
};

#[derive(Deserialize, JsonSchema)]
struct Arguments {
    /// A few keywords.
    query: String,
}

pub struct WebSearch {
    spec: ToolSpec,
    client: Client,
    url: Url,
    headers: HeaderMap,
    dialect: &'static Dialect,
}

impl WebSearch {
    pub(super) async fn search(&self, query: &str) -> Result<String> {
        let lost = |error| anyhow!(describe(error));
        let request = self
            .client
            .get(self.url.clone())
            .headers(self.headers.clone());
        let response = request.query(&[("q", query)]).send().await.map_err(lost)?;
        match response.status() {
            status if status.is_success() => {}
            status @ (StatusCode::UNAUTHORIZED
            | StatusCode::FORBIDDEN
            | StatusCode::UNPROCESSABLE_ENTITY) => {
                bail!("HTTP {status}; {}", self.dialect.when_refused)
            }
            status => bail!("HTTP {status}"),
        }
        let body = read_body(response, MAX_ANSWER).await.map_err(lost)?;
        ensure!(
            body.is_whole,
            "the answer is larger than {} MiB",
            MAX_ANSWER >> 20
        );
        let answer: Value =
            serde_json::from_slice(&body.bytes).context("the answer is not JSON")?;
        let results = answer
            .pointer(self.dialect.results)
            .and_then(Value::as_array);
        let entries: Vec<String> = (results.into_iter().flatten().take(MAX_RESULTS).zip(1..))
            .map(|(result, rank)| {
                let [title, url, about] = ["title", "url", self.dialect.excerpt]
                    .map(|key| excerpt(result[key].as_str().unwrap_or_default(), 500));
                format!("{rank}. {title}\n{url}\n{about}")
            })
            .collect();
        // SearXNG answers 200 even when every engine behind it has failed.
        let has_failures = answer["unresponsive_engines"].get(0).is_some();
        match entries.is_empty() {
            true if has_failures => bail!(
                "no results, and these engines failed: {}",
                answer["unresponsive_engines"]
            ),
            true => Ok("No results. Try other words.".to_owned()),
            false => Ok(entries.join("\n\n")),
        }
    }
}

#[async_trait]
impl Tool for WebSearch {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn policy(&self) -> ToolPolicy {
        ToolPolicy::new(SideEffect::Read, Reach::Outside)
    }

    async fn call(&self, call: Call<'_>) -> Result<Output, ToolError> {
        let found = self.search(&call.parse::<Arguments>()?.query).await;
        found.map(Output::untrusted).map_err(|error| {
            ToolError::failed(format!(
                "The search failed: {error:#}. Try once more, or go on without it."
            ))
        })
    }
}
