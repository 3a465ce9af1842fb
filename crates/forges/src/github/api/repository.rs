//! One repository, and the shapes that several of its endpoints share.

use std::sync::atomic::{AtomicBool, Ordering};

use nightdesk_core::event::Origin;
use serde::Deserialize;
use url::Url;

use super::request::Target;
use super::{GitHub, RepositoryName, Request, Result, below};

pub struct Repository {
    pub github: GitHub,
    pub name: RepositoryName,
    /// The issue or pull request that the event is about.
    pub subject: Option<u64>,
    has_written: AtomicBool,
}

impl Repository {
    pub fn named(github: &GitHub, name: RepositoryName) -> Self {
        Self {
            github: github.clone(),
            name,
            subject: None,
            has_written: AtomicBool::new(false),
        }
    }

    /// Whether a write through this handle took effect, or may have.
    pub fn may_have_changed(&self) -> bool {
        self.has_written.load(Ordering::Relaxed)
    }

    pub fn note_write(&self) {
        self.has_written.store(true, Ordering::Relaxed);
    }

    pub async fn token(&self) -> Result<String> {
        self.github.token_for(&self.name).await
    }

    /// None if the event did not come from GitHub.
    pub fn of(github: &GitHub, origin: Option<&Origin>) -> Result<Option<Self>> {
        let Some(Origin::GitHub {
            repository, number, ..
        }) = origin
        else {
            return Ok(None);
        };
        Ok(Some(Self {
            subject: *number,
            ..Self::named(github, repository.parse()?)
        }))
    }

    /// A request below `/repos/OWNER/NAME`.
    pub fn at(&self, path: &str) -> Request<'_> {
        self.at_root(&format!("repos/{}/{path}", self.name))
    }

    /// A request to any path, with this repository's token.
    pub fn at_root(&self, path: &str) -> Request<'_> {
        let target = Target {
            name: &self.name,
            has_written: &self.has_written,
        };
        Request::new(&self.github, Some(target), path)
    }

    pub fn git_url(&self) -> Url {
        let site = &self.github.settings().git_url;
        below(site, &format!("{}.git", self.name))
    }

    pub async fn pull(&self, number: u64) -> Result<Pull> {
        self.at(&format!("pulls/{number}")).get().await
    }

    pub async fn default_branch(&self) -> Result<String> {
        #[derive(Deserialize)]
        struct Details {
            default_branch: String,
        }

        Ok(self.at("").get::<Details>().await?.default_branch)
    }
}

#[derive(Debug, Deserialize)]
pub struct Account {
    pub login: String,
}

impl Account {
    /// A deleted account is `null` in the API, and "ghost" on the site.
    pub fn name(account: Option<&Self>) -> &str {
        account.map_or("ghost", |account| &account.login)
    }
}

#[derive(Debug, Deserialize)]
pub struct Pull {
    pub number: u64,
    pub state: State,
    pub html_url: String,
    pub user: Option<Account>,
    pub head: Head,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Open,
    Closed,
}

#[derive(Debug, Deserialize)]
pub struct Head {
    #[serde(rename = "ref")]
    pub branch: String,
    pub sha: String,
    /// Absent once a fork has been deleted.
    repo: Option<Home>,
}

#[derive(Debug, Deserialize)]
struct Home {
    full_name: String,
}

impl Pull {
    pub fn is_open(&self) -> bool {
        self.state == State::Open
    }

    pub fn comes_from(&self, name: &RepositoryName) -> bool {
        let home = self.head.repo.as_ref();
        home.is_some_and(|home| name.is(&home.full_name))
    }
}
