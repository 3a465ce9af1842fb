//! How the forges differ in what every request has.

use std::time::Duration;

use nightdesk_core::forge::ForgeKind::{self, GitHub, GitLab, Gitea};
use reqwest::RequestBuilder;
use reqwest::header::{ACCEPT, AUTHORIZATION, HeaderMap, LINK};
use url::Url;

const GITHUB_API_VERSION: &str = "2022-11-28";

pub fn authorise(
    kind: ForgeKind,
    request: RequestBuilder,
    token: &str,
    accept: Option<&str>,
) -> RequestBuilder {
    match kind {
        GitHub => request
            .bearer_auth(token)
            .header(ACCEPT, accept.unwrap_or("application/vnd.github+json"))
            .header("x-github-api-version", GITHUB_API_VERSION),
        Gitea => request.header(AUTHORIZATION, format!("token {token}")),
        GitLab => request.bearer_auth(token),
    }
}

/// The user whose password is the token, for git.
pub fn git_user(kind: ForgeKind) -> &'static str {
    match kind {
        GitHub | Gitea => "x-access-token",
        GitLab => "oauth2",
    }
}

/// The config's key that holds the API's address.
pub fn url_key(kind: ForgeKind) -> &'static str {
    match kind {
        GitHub => "api_url",
        Gitea | GitLab => "url",
    }
}

pub fn between_writes(kind: ForgeKind) -> Duration {
    match kind {
        // Its own advice for staying below its secondary limits.
        GitHub => Duration::from_secs(1),
        Gitea | GitLab => Duration::ZERO,
    }
}

/// The parameter that sets a page's size, and its largest value.
pub fn page_size(kind: ForgeKind) -> (&'static str, usize) {
    match kind {
        GitHub | GitLab => ("per_page", 100),
        Gitea => ("limit", 50),
    }
}

/// How far a list has been read.
pub struct Progress {
    pub pages: usize,
    pub items: usize,
}

/// The links of Gitea and GitLab name their public address, which need not be the one in use.
/// Several of Gitea's lists have none.
pub fn next_page(kind: ForgeKind, first: &Url, headers: &HeaderMap, read: Progress) -> Option<Url> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let number = match kind {
        GitHub => {
            let (before, _) = header(LINK.as_str())?.split_once(r#">; rel="next""#)?;
            return first.join(before.rsplit_once('<')?.1).ok();
        }
        Gitea => {
            let total: usize = header("x-total-count")?.parse().ok()?;
            (read.items < total).then_some(read.pages + 1)?
        }
        GitLab => header("x-next-page")?.parse().ok()?,
    };
    let mut url = first.clone();
    url.query_pairs_mut()
        .append_pair("page", &number.to_string());
    Some(url)
}
