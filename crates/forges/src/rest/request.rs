//! One call, with its token, redirects, pages and rate limits.

use std::time::Duration;

use futures_util::future::{BoxFuture, FutureExt};
use nightdesk_core::units::Size;
use nightdesk_host::http;
use reqwest::header::{HeaderMap, LOCATION};
use reqwest::{Method, Response, StatusCode};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use tokio::time::Instant;
use url::Url;

use super::dialect::{self, Progress};
use super::{Rest, Scope, below, with_segment};
use crate::error::{ForgeError, Result};

const TIMEOUT: Duration = Duration::from_mins(1);
const MAX_JSON: Size = Size(32 << 20);
const MAX_REDIRECTS: usize = 5;
const MAX_PAGES: usize = 100;

/// GitHub counts calls for each installation, and searches apart from the rest.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Quota {
    installed_on: Option<String>,
    is_search: bool,
}

/// A response that has been read.
struct Answer {
    path: String,
    headers: HeaderMap,
    body: Vec<u8>,
}

#[derive(Clone)]
pub struct Request<'a> {
    rest: &'a Rest,
    /// The repository whose token it uses.
    scope: Option<&'a Scope>,
    url: Url,
    accept: Option<&'static str>,
    page_size: Option<usize>,
    quota: Quota,
}

impl<'a> Request<'a> {
    pub(super) fn new(rest: &'a Rest, scope: Option<&'a Scope>, path: &str) -> Self {
        let installed = scope.filter(|_| rest.0.credentials.has_quota_per_owner());
        Self {
            rest,
            scope,
            url: below(&rest.0.address.api, path),
            accept: None,
            page_size: None,
            quota: Quota {
                installed_on: installed.map(|scope| scope.name.owner().to_owned()),
                is_search: path.starts_with("search/"),
            },
        }
    }

    pub fn path(mut self, path: &str) -> Self {
        self.url = below(&self.url, path);
        self
    }

    /// Adds a part to the path that may hold a slash, such as a label.
    pub fn segment(mut self, segment: &str) -> Self {
        self.url = with_segment(self.url, segment);
        self
    }

    pub fn query(mut self, key: &str, value: impl ToString) -> Self {
        self.url
            .query_pairs_mut()
            .append_pair(key, &value.to_string());
        self
    }

    /// One of GitHub's media types.
    pub fn accept(mut self, accept: &'static str) -> Self {
        self.accept = Some(accept);
        self
    }

    pub fn page_size(mut self, size: usize) -> Self {
        self.page_size = Some(size);
        self
    }

    pub async fn open(&self) -> Result<Response> {
        self.send(Method::GET, None).boxed().await
    }

    pub async fn get<T: DeserializeOwned>(&self) -> Result<T> {
        self.parse(&self.read(self.open()).await?)
    }

    /// Every item of a list. Gitea writes an empty one as `null`.
    pub async fn list<T: DeserializeOwned>(self) -> Result<Vec<T>> {
        self.pages(Option::unwrap_or_default).await
    }

    /// What `items` takes from each page, up to the first page from which it takes nothing.
    pub async fn pages<P: DeserializeOwned, T>(
        self,
        items: impl Fn(P) -> Vec<T>,
    ) -> Result<Vec<T>> {
        let kind = self.rest.kind();
        let (key, largest) = dialect::page_size(kind);
        let size = self.page_size.unwrap_or(largest);
        let mut request = self.query(key, size);
        let (first, mut all) = (request.url.clone(), Vec::new());
        for pages in 1..=MAX_PAGES {
            let answer = request.read(request.open()).await?;
            let page = items(request.parse(&answer)?);
            if page.is_empty() {
                return Ok(all);
            }
            all.extend(page);
            let items = all.len();
            match dialect::next_page(kind, &first, &answer.headers, Progress { pages, items }) {
                Some(url) => request.url = url,
                None => return Ok(all),
            }
        }
        Err(ForgeError::Failed(format!(
            "the list at {} is longer than {MAX_PAGES} pages",
            first.path()
        )))
    }

    pub async fn write<T: DeserializeOwned>(&self, method: Method, body: &Value) -> Result<T> {
        self.parse(&self.read(self.paced(method, Some(body))).await?)
    }

    /// A write whose answer does not matter.
    pub async fn apply(&self, method: Method, body: Option<&Value>) -> Result<()> {
        self.paced(method, body).boxed().await.map(drop)
    }

    /// For the calls that obtain a repository's token, and so cannot use one.
    pub async fn as_self<T: DeserializeOwned>(
        &self,
        method: Method,
        body: Option<&Value>,
    ) -> Result<T> {
        let token = self.own_token()?;
        self.parse(&self.read(self.attempt(method, body, &token)).await?)
    }

    fn own_token(&self) -> Result<String> {
        self.rest.0.credentials.own_token(self.rest.environment())
    }

    async fn paced(&self, method: Method, body: Option<&Value>) -> Result<Response> {
        let mut next_write = self.rest.0.next_write.lock().await;
        tokio::time::sleep_until(*next_write).await;
        *next_write = Instant::now() + dialect::between_writes(self.rest.kind());
        let outcome = self.send(method, body).await;
        if let Some(scope) = self.scope
            && !outcome.as_ref().is_err_and(ForgeError::is_refusal)
        {
            scope.note_write();
        }
        outcome
    }

    async fn send(&self, method: Method, body: Option<&Value>) -> Result<Response> {
        let token = match self.scope {
            Some(scope) => scope.token().await?,
            None => self.own_token()?,
        };
        let outcome = self.attempt(method.clone(), body, &token).await;
        if outcome
            .as_ref()
            .is_err_and(|error| error.is(StatusCode::UNAUTHORIZED))
        {
            self.rest.environment().commands.refuse(&token);
            if let Some(scope) = self.scope
                && self.rest.0.credentials.forget_token(&scope.name).await
            {
                return self.attempt(method, body, &scope.token().await?).await;
            }
        }
        outcome
    }

    async fn attempt(&self, method: Method, body: Option<&Value>, token: &str) -> Result<Response> {
        let limits = &self.rest.0.limited_until;
        let clock = &self.rest.environment().clock;
        if let Some(until) = limits.lock().await.get(&self.quota)
            && *until > clock.now()
        {
            let wait = clock.now().duration_until(*until);
            return Err(ForgeError::RateLimited(wait.unsigned_abs()));
        }
        let response = self.follow(method, body, token).await?;
        if response.status().is_success() {
            return Ok(response);
        }
        let error = ForgeError::read(response, clock.now()).await;
        if let Some(wait) = error.retry_after() {
            let until = clock.now() + wait;
            limits.lock().await.insert(self.quota.clone(), until);
        }
        Err(error)
    }

    /// A renamed repository redirects within the API, and a log to a storage host, which must not
    /// see the token.
    async fn follow(&self, method: Method, body: Option<&Value>, token: &str) -> Result<Response> {
        let (kind, mut url) = (self.rest.kind(), self.url.clone());
        for _ in 0..=MAX_REDIRECTS {
            let is_api = url.origin() == self.rest.0.address.api.origin();
            let client = &self.rest.environment().http;
            let mut request = client.request(method.clone(), url).timeout(TIMEOUT);
            if is_api {
                request = dialect::authorise(kind, request, token, self.accept);
            } else if method != Method::GET {
                return Err(ForgeError::Failed(format!(
                    "{kind} redirected a write to another host; check `{}`",
                    dialect::url_key(kind)
                )));
            }
            if let Some(body) = body {
                request = request.json(body);
            } else if matches!(method, Method::POST | Method::PUT) {
                request = request.header(reqwest::header::CONTENT_LENGTH, 0);
            }
            let response = request.send().await?;
            match redirect(&response) {
                Some(target) => url = target,
                None => return Ok(response),
            }
        }
        Err(ForgeError::Failed(format!(
            "{kind} redirected too many times"
        )))
    }

    fn read<'f>(
        &'f self,
        response: impl Future<Output = Result<Response>> + Send + 'f,
    ) -> BoxFuture<'f, Result<Answer>> {
        Box::pin(async {
            let response = response.await?;
            let (path, headers) = (response.url().path().to_owned(), response.headers().clone());
            let body = whole_body(response, MAX_JSON, &self.describe(&path)).await?;
            Ok(Answer {
                path,
                headers,
                body,
            })
        })
    }

    fn describe(&self, path: &str) -> String {
        format!("{}'s answer for {path}", self.rest.kind())
    }

    fn parse<T: DeserializeOwned>(&self, Answer { path, body, .. }: &Answer) -> Result<T> {
        serde_json::from_slice(body).map_err(|error| {
            let is_json = serde_json::from_slice::<IgnoredAny>(body).is_ok();
            ForgeError::Failed(if is_json {
                format!("cannot understand {}: {error}", self.describe(path))
            } else {
                let key = dialect::url_key(self.rest.kind());
                format!("the answer for {path} is not JSON; check `{key}`")
            })
        })
    }
}

fn redirect(response: &Response) -> Option<Url> {
    let target = response.headers().get(LOCATION)?.to_str().ok()?;
    let target = response.url().join(target).ok()?;
    response.status().is_redirection().then_some(target)
}

/// `what` names the body in the error for one that is too large.
pub async fn whole_body(response: Response, limit: Size, what: &str) -> Result<Vec<u8>> {
    let body = http::read_body(response, limit.0).await?;
    if !body.is_whole {
        return Err(ForgeError::Failed(format!("{what} is larger than {limit}")));
    }
    Ok(body.bytes)
}
