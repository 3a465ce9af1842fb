//! The tools, each under the name of every forge. The event or the configuration picks their repository, never the model.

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
use nightdesk_core::event::{Event, Origin};
use nightdesk_core::forge::ForgeKind;
use nightdesk_core::tool::{Briefing, Offer, Reach, SideEffect};
use nightdesk_host::tool::{RunContext, Tool, Toolset};
use nightdesk_tools::sandbox::Sandbox;

use self::action::{Action, Bound};
use crate::checkout::Checkouts;
use crate::error::{ForgeError, Result};
use crate::forge::{Forge, Repository};
use crate::repository_name::RepositoryName;

static CATALOG: [Entry; 12] = [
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

struct Entry {
    name: &'static str,
    need: Option<Need>,
    effect: SideEffect,
    build: fn(&str, ForgeKind, Arc<Shared>) -> Arc<dyn Tool>,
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
            build: |name, forge, shared| Arc::new(Bound::<A>::new(name, forge, shared)),
        }
    }
}

/// A tool of one forge.
pub struct Named {
    pub forge: ForgeKind,
    pub name: String,
    entry: &'static Entry,
}

impl Named {
    pub fn need(&self) -> Option<Need> {
        self.entry.need
    }

    pub fn offer(&self) -> Offer {
        Offer::new(&self.name, self.entry.effect, Reach::Outside)
    }
}

pub fn all() -> impl Iterator<Item = Named> {
    ForgeKind::ALL.into_iter().flat_map(|forge| {
        CATALOG.iter().map(move |entry| Named {
            forge,
            name: format!("{}_{}", forge.key(), entry.name),
            entry,
        })
    })
}

pub fn among(listed: &[String]) -> impl Iterator<Item = Named> {
    all().filter(|tool| listed.contains(&tool.name))
}

/// What an agent's config says about its tools.
pub struct Settings {
    /// For runs whose event names none.
    pub repository: Option<RepositoryName>,
    pub checkout: bool,
    /// What the workspace must pass before it is pushed.
    pub check: Vec<String>,
    pub labels: Vec<String>,
    pub approve_pull_requests: bool,
}

/// `forges` are those that the agent works with.
pub fn toolset(
    settings: Settings,
    listed: &[String],
    forges: Vec<Forge>,
    checkouts: Checkouts,
    sandbox: Sandbox,
) -> Arc<dyn Toolset> {
    let shared = Arc::new(Shared {
        settings,
        forges,
        checkouts,
        sandbox,
    });
    let tools =
        among(listed).map(|tool| (tool.entry.build)(&tool.name, tool.forge, shared.clone()));
    Arc::new(RepositoryTools {
        tools: tools.collect(),
        shared,
    })
}

/// What one agent's tools share.
struct Shared {
    settings: Settings,
    forges: Vec<Forge>,
    checkouts: Checkouts,
    sandbox: Sandbox,
}

impl Shared {
    /// A name alone says nothing about its forge, so it counts only for an agent that has one.
    fn configured(&self) -> Option<Repository> {
        match (&self.settings.repository, &self.forges[..]) {
            (Some(name), [forge]) => Some(forge.repository(name.clone())),
            _ => None,
        }
    }

    /// The one repository that a run works on.
    fn repository_for(&self, event: &Event) -> Result<Repository> {
        let origin = event.origin.as_ref();
        let kind = origin.and_then(Origin::forge).map(|(kind, _)| kind);
        let own = match self.forges.iter().find(|forge| Some(forge.kind()) == kind) {
            Some(forge) => forge.at(origin)?,
            None => None,
        };
        own.or_else(|| self.configured()).ok_or_else(|| {
            let forges: Vec<String> = self.forges.iter().map(|it| it.kind().to_string()).collect();
            ForgeError::Failed(format!(
                "the event names no repository on {}, and the agent has no `repository`",
                forges.join(" or ")
            ))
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
        error.downcast_ref().is_some_and(ForgeError::is_temporary)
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
                repository.name(),
                checkout.revision.commit
            ),
            untrusted: true,
            ..Briefing::default()
        })
    }

    async fn probe(&self) -> anyhow::Result<()> {
        if let Some(forge) = self.shared.forges.first()
            && self.shared.settings.checkout
        {
            Checkouts::probe(forge.environment()).await?;
        }
        if let Some(repository) = self.shared.configured() {
            let advice = format!("check that the token or App can see {}", repository.name());
            repository.api.default_branch().await.context(advice)?;
        }
        Ok(())
    }
}
