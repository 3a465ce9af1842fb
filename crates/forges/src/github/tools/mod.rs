//! The `github_*` tools. The event or the configuration picks their repository, never the model.

mod action;
mod code;
mod issue;
mod job_log;
mod pull;
mod review;
mod triage;

use std::sync::Arc;

use anyhow::Context;
use async_trait::async_trait;
use nightdesk_core::event::Event;
use nightdesk_core::tool::{Briefing, Offer, Reach, SideEffect};
use nightdesk_host::tool::{RunContext, Tool, Toolset};

use self::action::{Action, Bound};
use super::api::{Repository, RepositoryName, Result};
use super::checkout::Checkouts;
use super::{GitHub, GitHubError};

pub static CATALOG: [Entry; 12] = [
    Entry::of::<issue::ReadIssue>(),
    Entry::of::<issue::Search>(),
    Entry::of::<code::ReadDiff>(),
    Entry::of::<code::ReadFile>(),
    Entry::of::<job_log::ReadJobLog>(),
    Entry::of::<triage::Comment>(),
    Entry::of::<triage::Label>(),
    Entry::of::<triage::Assign>(),
    Entry::of::<triage::Close>(),
    Entry::of::<review::Review>(),
    Entry::of::<pull::OpenPullRequest>(),
    Entry::of::<pull::Push>(),
];

pub struct Entry {
    pub name: &'static str,
    pub need: Option<Need>,
    effect: SideEffect,
    build: fn(Arc<Shared>) -> Arc<dyn Tool>,
}

/// A key of the agent without which a tool cannot work.
#[derive(Clone, Copy)]
pub enum Need {
    Checkout,
    Labels,
}

impl Entry {
    const fn of<A: Action>() -> Self {
        Self {
            name: A::NAME,
            need: A::NEED,
            effect: A::EFFECT,
            build: |shared| Arc::new(Bound::<A>::new(shared)),
        }
    }

    pub fn offer(&self) -> Offer {
        Offer::new(self.name, self.effect, Reach::Outside)
    }
}

pub fn among(listed: &[String]) -> impl Iterator<Item = &'static Entry> {
    CATALOG
        .iter()
        .filter(|entry| listed.iter().any(|name| name == entry.name))
}

/// What an agent's config says about its tools.
pub struct Settings {
    /// For runs whose event names none.
    pub repository: Option<RepositoryName>,
    pub checkout: bool,
    pub labels: Vec<String>,
    pub approve_pull_requests: bool,
}

pub fn toolset(
    settings: Settings,
    listed: &[String],
    github: &GitHub,
    checkouts: Checkouts,
) -> Arc<dyn Toolset> {
    let shared = Arc::new(Shared {
        settings,
        github: github.clone(),
        checkouts,
    });
    let tools = among(listed).map(|entry| (entry.build)(shared.clone()));
    Arc::new(RepositoryTools {
        tools: tools.collect(),
        shared,
    })
}

/// What one agent's tools share.
struct Shared {
    settings: Settings,
    github: GitHub,
    checkouts: Checkouts,
}

impl Shared {
    fn configured(&self) -> Option<Repository> {
        let name = self.settings.repository.clone()?;
        Some(Repository::named(&self.github, name))
    }

    fn repository_for(&self, event: &Event) -> Result<Repository> {
        Repository::of(&self.github, event.origin.as_ref())?
            .or_else(|| self.configured())
            .ok_or_else(|| {
                GitHubError::failed(
                    "the event names no GitHub repository, and the agent has no `repository`",
                )
            })
    }
}

struct RepositoryTools {
    shared: Arc<Shared>,
    tools: Vec<Arc<dyn Tool>>,
}

#[async_trait]
impl Toolset for RepositoryTools {
    async fn tools(&self) -> anyhow::Result<Vec<Arc<dyn Tool>>> {
        Ok(self.tools.clone())
    }

    fn is_outage(&self, error: &anyhow::Error) -> bool {
        error
            .downcast_ref()
            .is_some_and(super::GitHubError::is_temporary)
    }

    async fn prepare(&self, run: &RunContext, _task: &str) -> anyhow::Result<Briefing> {
        if !self.shared.settings.checkout {
            return Ok(Briefing::default());
        }
        let repository = self.shared.repository_for(&run.event)?;
        let checkout = self.shared.checkouts.make(&repository, run).await?;
        Ok(Briefing {
            notes: format!(
                "The workspace holds {} at commit {}.",
                repository.name, checkout.revision.commit
            ),
            untrusted: true,
            ..Briefing::default()
        })
    }

    async fn probe(&self) -> anyhow::Result<()> {
        if self.shared.settings.checkout {
            Checkouts::probe(self.shared.github.environment()).await?;
        }
        if let Some(repository) = self.shared.configured() {
            let advice = format!("check that the token or App can see {}", repository.name);
            repository.default_branch().await.context(advice)?;
        }
        Ok(())
    }
}
