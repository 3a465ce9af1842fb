//! A client for the three forges' REST APIs, which differ in little but their paths.

mod dialect;
mod request;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Context;
use async_trait::async_trait;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use nightdesk_core::forge::ForgeKind;
use nightdesk_host::environment::Environment;
use nightdesk_host::opaque::Opaque;
use nightdesk_host::setting::Setting;
use tokio::sync::Mutex;
use tokio::time::Instant;
use url::Url;

pub use self::request::{Request, whole_body};
use crate::error::Result;
use crate::repository_name::RepositoryName;

/// Where a client's tokens come from.
#[async_trait]
pub trait Credentials: Send + Sync {
    /// For requests that are about no one repository.
    fn own_token(&self, environment: &Environment) -> Result<String>;

    async fn token_for(&self, rest: &Rest, _repository: &RepositoryName) -> Result<String> {
        self.own_token(rest.environment())
    }

    /// Drops a token that was refused, and says whether another can be had.
    async fn forget_token(&self, _repository: &RepositoryName) -> bool {
        false
    }

    /// Whether each owner's repositories have a rate limit of their own.
    fn has_quota_per_owner(&self) -> bool {
        false
    }
}

/// One token for everything.
pub struct Token(String);

impl Token {
    pub fn read(
        kind: ForgeKind,
        setting: &Setting,
        environment: &Environment,
    ) -> anyhow::Result<Self> {
        let token = environment.secret(setting);
        let token = token.with_context(|| format!("{}.token", kind.key()))?;
        environment.secrets.add(&git_login(kind, &token));
        Ok(Self(token))
    }
}

impl Credentials for Token {
    fn own_token(&self, _environment: &Environment) -> Result<String> {
        Ok(self.0.clone())
    }
}

/// The token as git sends it, after `Authorization: Basic`.
pub fn git_login(kind: ForgeKind, token: &str) -> String {
    STANDARD.encode(format!("{}:{token}", dialect::git_user(kind)))
}

#[derive(Clone)]
pub struct Rest(Arc<Shared>);

pub struct Address {
    pub api: Url,
    /// Where repositories are cloned from.
    pub site: Url,
}

struct Shared {
    kind: ForgeKind,
    address: Address,
    credentials: Box<dyn Credentials>,
    environment: Opaque<Environment>,
    /// Held for the length of a write: GitHub wants them one at a time.
    next_write: Mutex<Instant>,
    /// GitHub bans clients that keep calling while they are rate limited.
    limited_until: Mutex<HashMap<request::Quota, Timestamp>>,
}

impl Rest {
    pub fn new(
        kind: ForgeKind,
        address: Address,
        credentials: Box<dyn Credentials>,
        environment: &Environment,
    ) -> Self {
        Self(Arc::new(Shared {
            kind,
            address,
            credentials,
            environment: environment.clone().into(),
            next_write: Mutex::new(Instant::now()),
            limited_until: Mutex::default(),
        }))
    }

    pub fn kind(&self) -> ForgeKind {
        self.0.kind
    }

    pub fn site(&self) -> &Url {
        &self.0.address.site
    }

    pub fn environment(&self) -> &Environment {
        &self.0.environment
    }

    /// A request as the token's owner, or as the App itself.
    pub fn at(&self, path: &str) -> Request<'_> {
        Request::new(self, None, path)
    }
}

/// A client that works on one repository, and remembers whether it has changed anything.
pub struct Scope {
    pub rest: Rest,
    pub name: RepositoryName,
    has_written: AtomicBool,
}

impl Scope {
    pub fn new(rest: &Rest, name: RepositoryName) -> Self {
        Self {
            rest: rest.clone(),
            name,
            has_written: AtomicBool::new(false),
        }
    }

    /// Whether a write took effect, or may have.
    pub fn may_have_changed(&self) -> bool {
        self.has_written.load(Ordering::Relaxed)
    }

    pub fn note_write(&self) {
        self.has_written.store(true, Ordering::Relaxed);
    }

    /// A request below the repository's own address.
    pub fn at(&self, path: &str) -> Request<'_> {
        let name = self.name.to_string();
        let repository = match self.rest.kind() {
            ForgeKind::GitHub | ForgeKind::Gitea => self.at_root("repos").path(&name),
            ForgeKind::GitLab => self.at_root("projects").segment(&name),
        };
        repository.path(path)
    }

    /// A request to any path, with this repository's token.
    pub fn at_root(&self, path: &str) -> Request<'_> {
        Request::new(&self.rest, Some(self), path)
    }

    pub fn git_url(&self) -> Url {
        below(self.rest.site(), &format!("{}.git", self.name))
    }

    pub async fn git_login(&self) -> Result<String> {
        Ok(git_login(self.rest.kind(), &self.token().await?))
    }

    async fn token(&self) -> Result<String> {
        let credentials = &self.rest.0.credentials;
        credentials.token_for(&self.rest, &self.name).await
    }
}

/// Each part of `path` is escaped, and `..` is dropped, so the result is always below `base`.
pub fn below(base: &Url, path: &str) -> Url {
    let parts = path.split('/').filter(|part| !part.is_empty());
    parts.fold(base.clone(), with_segment)
}

fn with_segment(mut url: Url, segment: &str) -> Url {
    if let Ok(mut segments) = url.path_segments_mut() {
        // The URL parser drops tabs and line ends, which would make a `..` of `.\t.`.
        let segment = segment.replace(char::is_control, "");
        segments.pop_if_empty().push(&segment);
    }
    url
}
