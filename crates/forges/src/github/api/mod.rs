//! GitHub's REST API: who we are to it, and how it is called.

mod auth;
mod error;
mod repository;
mod repository_name;
mod request;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use anyhow::{Context, ensure};
use jiff::Timestamp;
use nightdesk_channels::markdown::Mentions;
use nightdesk_host::environment::Environment;
use serde::Deserialize;
use serde::de::IgnoredAny;
use tokio::sync::{Mutex, OnceCell};
use tokio::time::Instant;
use url::Url;

pub(super) use auth::{App, Credentials, git_login};
pub use error::GitHubError;
pub(super) use error::{Result, patiently};
pub(super) use repository::{Account, Pull, Repository};
pub(super) use repository_name::RepositoryName;
pub(super) use request::Request;

#[derive(Clone)]
pub struct GitHub(Arc<Shared>);

pub(super) struct Settings {
    pub api_url: Url,
    pub git_url: Url,
    pub credentials: Credentials,
    pub webhooks: BTreeMap<String, u64>,
    pub mentions: Mentions,
}

struct Shared {
    settings: Settings,
    environment: Environment,
    login: OnceCell<String>,
    /// Held for the length of a write: GitHub wants them one at a time.
    next_write: Mutex<Instant>,
    /// GitHub bans clients that keep calling while they are rate limited.
    limited_until: Mutex<HashMap<request::Quota, Timestamp>>,
}

impl GitHub {
    pub(super) fn new(settings: Settings, environment: &Environment) -> Self {
        Self(Arc::new(Shared {
            settings,
            environment: environment.clone(),
            login: OnceCell::new(),
            next_write: Mutex::new(Instant::now()),
            limited_until: Mutex::default(),
        }))
    }

    pub(super) fn settings(&self) -> &Settings {
        &self.0.settings
    }

    pub(super) fn environment(&self) -> &Environment {
        &self.0.environment
    }

    pub(super) fn is_app(&self) -> bool {
        matches!(self.settings().credentials, Credentials::App(_))
    }

    /// Tries the address and the credentials, and changes nothing.
    pub async fn probe(&self) -> anyhow::Result<()> {
        let advice = "check `api_url` and the `token` or `app` in [github]";
        let login = self.ask_login().await.context(advice)?;
        if self.is_app() {
            let installations: Vec<IgnoredAny> = self.at("app/installations").get().await?;
            ensure!(
                !installations.is_empty(),
                "{login} is installed nowhere; install the App on a repository"
            );
        }
        Ok(())
    }

    /// The name under which the bot's own comments and pull requests appear.
    pub(super) async fn login(&self) -> Result<&str> {
        Ok(self.0.login.get_or_try_init(|| self.ask_login()).await?)
    }

    async fn ask_login(&self) -> Result<String> {
        #[derive(Deserialize)]
        struct Registration {
            slug: String,
        }

        if self.is_app() {
            let app: Registration = self.at("app").get().await?;
            Ok(format!("{}[bot]", app.slug))
        } else {
            Ok(self.at("user").get::<Account>().await?.login)
        }
    }

    /// A request as the App itself, or as the token's owner.
    pub(super) fn at(&self, path: &str) -> Request<'_> {
        Request::new(self, None, path)
    }
}

/// Each part of `path` is escaped, and `..` is dropped, so the result is always below `base`.
fn below(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    if let Ok(mut segments) = url.path_segments_mut() {
        // The URL parser drops tabs and line ends, which would make a `..` of `.\t.`.
        let path = path.replace(char::is_control, "");
        segments
            .pop_if_empty()
            .extend(path.split('/').filter(|part| !part.is_empty()));
    }
    url
}
