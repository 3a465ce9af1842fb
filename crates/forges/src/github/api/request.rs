//! One call, with its token, redirects, pages and rate limits.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use nightdesk_core::units::Size;
use nightdesk_host::http;
use reqwest::header::{ACCEPT, LINK, LOCATION};
use reqwest::{Method, Response, StatusCode};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use tokio::time::Instant;
use url::Url;

use super::{GitHub, GitHubError, RepositoryName, Result, below};

const API_VERSION: &str = "2022-11-28";
const TIMEOUT: Duration = Duration::from_mins(1);
/// GitHub's own advice for staying below its secondary limits.
const BETWEEN_WRITES: Duration = Duration::from_secs(1);
const MAX_JSON: Size = Size(32 << 20);
const MAX_REDIRECTS: usize = 5;
const MAX_PAGES: usize = 100;

/// GitHub counts calls for each installation, and searches apart from the rest.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Quota {
    installed_on: Option<String>,
    is_search: bool,
}

/// The repository whose token a request uses.
#[derive(Clone, Copy)]
pub(super) struct Target<'a> {
    pub name: &'a RepositoryName,
    /// Set by a write that took effect, or may have.
    pub has_written: &'a AtomicBool,
}

pub struct Request<'a> {
    github: &'a GitHub,
    repository: Option<Target<'a>>,
    url: Url,
    accept: &'static str,
    quota: Quota,
}

impl<'a> Request<'a> {
    pub(super) fn new(github: &'a GitHub, repository: Option<Target<'a>>, path: &str) -> Self {
        let installed = repository.filter(|_| github.is_app());
        Self {
            github,
            repository,
            url: below(&github.settings().api_url, path),
            accept: "application/vnd.github+json",
            quota: Quota {
                installed_on: installed.map(|repository| repository.name.owner().to_owned()),
                is_search: path.starts_with("search/"),
            },
        }
    }

    /// Adds a part to the path that may hold a slash, such as a label.
    pub fn segment(mut self, segment: &str) -> Self {
        if let Ok(mut segments) = self.url.path_segments_mut() {
            segments.push(segment);
        }
        self
    }

    pub fn query(mut self, key: &str, value: impl ToString) -> Self {
        self.url
            .query_pairs_mut()
            .append_pair(key, &value.to_string());
        self
    }

    pub fn accept(self, accept: &'static str) -> Self {
        Self { accept, ..self }
    }

    pub async fn open(&self) -> Result<Response> {
        self.send(Method::GET, None).await
    }

    pub async fn get<T: DeserializeOwned>(&self) -> Result<T> {
        parse(self.open().await?).await
    }

    /// Every item of a list.
    pub async fn list<T: DeserializeOwned>(self) -> Result<Vec<T>> {
        self.pages(|page: Vec<T>| page).await
    }

    /// What `items` takes from each page, up to the first page from which it takes nothing.
    pub async fn pages<P: DeserializeOwned, T>(
        self,
        items: impl Fn(P) -> Vec<T>,
    ) -> Result<Vec<T>> {
        let mut request = self.query("per_page", 100);
        let mut all = Vec::new();
        for _ in 0..MAX_PAGES {
            let response = request.open().await?;
            let next = next_page(&response);
            let page = items(parse(response).await?);
            let next = next.filter(|_| !page.is_empty());
            all.extend(page);
            match next {
                Some(url) => request.url = url,
                None => return Ok(all),
            }
        }
        Err(GitHubError::Failed(format!(
            "the list at {} is longer than {MAX_PAGES} pages",
            request.url.path()
        )))
    }

    pub async fn write<T: DeserializeOwned>(&self, method: Method, body: &Value) -> Result<T> {
        parse(self.paced(method, Some(body)).await?).await
    }

    /// A write whose answer does not matter.
    pub async fn apply(&self, method: Method, body: Option<&Value>) -> Result<()> {
        self.paced(method, body).await.map(drop)
    }

    /// For the calls that obtain a repository's token, and so cannot use one.
    pub(super) async fn as_self<T: DeserializeOwned>(
        &self,
        method: Method,
        body: Option<&Value>,
    ) -> Result<T> {
        let token = self.github.own_token()?;
        parse(self.attempt(method, body, &token).await?).await
    }

    async fn paced(&self, method: Method, body: Option<&Value>) -> Result<Response> {
        let mut next_write = self.github.0.next_write.lock().await;
        tokio::time::sleep_until(*next_write).await;
        *next_write = Instant::now() + BETWEEN_WRITES;
        let outcome = self.send(method, body).await;
        if let Some(repository) = self.repository
            && !outcome.as_ref().is_err_and(GitHubError::is_refusal)
        {
            repository.has_written.store(true, Ordering::Relaxed);
        }
        outcome
    }

    async fn send(&self, method: Method, body: Option<&Value>) -> Result<Response> {
        let token = match self.repository {
            Some(repository) => self.github.token_for(repository.name).await?,
            None => self.github.own_token()?,
        };
        let outcome = self.attempt(method.clone(), body, &token).await;
        if outcome
            .as_ref()
            .is_err_and(|error| error.is(StatusCode::UNAUTHORIZED))
        {
            self.github.environment().commands.refuse(&token);
            if let Some(repository) = self.repository
                && self.github.forget_token(repository.name).await
            {
                let token = self.github.token_for(repository.name).await?;
                return self.attempt(method, body, &token).await;
            }
        }
        outcome
    }

    async fn attempt(&self, method: Method, body: Option<&Value>, token: &str) -> Result<Response> {
        let limits = &self.github.0.limited_until;
        let clock = &self.github.environment().clock;
        if let Some(until) = limits.lock().await.get(&self.quota)
            && *until > clock.now()
        {
            let wait = clock.now().duration_until(*until);
            return Err(GitHubError::RateLimited(wait.unsigned_abs()));
        }
        let response = self.follow(method, body, token).await?;
        if response.status().is_success() {
            return Ok(response);
        }
        let error = GitHubError::read(response, clock.now()).await;
        if let Some(wait) = error.retry_after() {
            let until = clock.now() + wait;
            limits.lock().await.insert(self.quota.clone(), until);
        }
        Err(error)
    }

    /// A renamed repository redirects within the API, and a log to a storage host, which must not
    /// see the token.
    async fn follow(&self, method: Method, body: Option<&Value>, token: &str) -> Result<Response> {
        let mut url = self.url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let is_api = url.origin() == self.github.settings().api_url.origin();
            let client = &self.github.environment().http;
            let mut request = client.request(method.clone(), url).timeout(TIMEOUT);
            if is_api {
                request = request
                    .bearer_auth(token)
                    .header(ACCEPT, self.accept)
                    .header("x-github-api-version", API_VERSION);
            } else if method != Method::GET {
                return Err(GitHubError::failed(
                    "GitHub redirected a write to another host; check `api_url`",
                ));
            }
            if let Some(body) = body {
                request = request.json(body);
            } else if method == Method::POST {
                request = request.header(reqwest::header::CONTENT_LENGTH, 0);
            }
            let response = request.send().await?;
            match redirect(&response) {
                Some(target) => url = target,
                None => return Ok(response),
            }
        }
        Err(GitHubError::failed("GitHub redirected too many times"))
    }
}

fn redirect(response: &Response) -> Option<Url> {
    let target = response.headers().get(LOCATION)?.to_str().ok()?;
    let target = response.url().join(target).ok()?;
    response.status().is_redirection().then_some(target)
}

fn next_page(response: &Response) -> Option<Url> {
    let links = response.headers().get(LINK)?.to_str().ok()?;
    let (before, _) = links.split_once(r#">; rel="next""#)?;
    response.url().join(before.rsplit_once('<')?.1).ok()
}

async fn parse<T: DeserializeOwned>(response: Response) -> Result<T> {
    let path = response.url().path().to_owned();
    let body = http::read_body(response, MAX_JSON.0).await?;
    if !body.is_whole {
        return Err(GitHubError::Failed(format!(
            "GitHub's answer for {path} is larger than {MAX_JSON}"
        )));
    }
    serde_json::from_slice(&body.bytes).map_err(|error| {
        let is_json = serde_json::from_slice::<IgnoredAny>(&body.bytes).is_ok();
        GitHubError::Failed(if is_json {
            format!("cannot understand GitHub's answer for {path}: {error}")
        } else {
            format!("the answer for {path} is not JSON; check `api_url`")
        })
    })
}
