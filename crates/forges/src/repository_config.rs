//! The keys that tie an agent to a repository.

use std::sync::Arc;

use nightdesk_core::forge::ForgeKind;
use nightdesk_core::problems::Problems;
use nightdesk_core::tool::Offer;
use nightdesk_host::environment::Environment;
use nightdesk_host::tool::Toolset;
use nightdesk_tools::sandbox::Sandbox;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::checkout::Checkouts;
use crate::forges::Forges;
use crate::repository_name::RepositoryName;
use crate::tools::{self, Need};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RepositoryConfig {
    /// The repository on the agent's forge, as `owner/name`, for runs whose event names none.
    repository: Option<RepositoryName>,
    /// Whether each run's workspace starts as the repository at the event's commit (default false).
    checkout: bool,
    /// A command that fetches dependencies after the checkout, sandboxed but with network.
    setup: Vec<String>,
    /// The labels that the forge's `label` tool may add and remove.
    labels: Vec<String>,
    /// Whether the forge's `review` tool may approve a pull request (default false).
    approve_pull_requests: bool,
}

impl RepositoryConfig {
    pub fn offers(&self) -> Vec<Offer> {
        tools::all().map(|tool| tool.offer()).collect()
    }

    pub fn checks_out(&self) -> bool {
        self.checkout
    }

    pub fn setup(&self) -> &[String] {
        &self.setup
    }

    /// Whether it has a repository without an event.
    pub fn names_one(&self) -> bool {
        self.repository.is_some()
    }

    /// The forges whose tools are listed. With none, a checkout may come from any that is set up.
    pub fn forges(&self, listed: &[String], set_up: &[ForgeKind]) -> Vec<ForgeKind> {
        let mut forges: Vec<ForgeKind> = tools::among(listed).map(|tool| tool.forge).collect();
        forges.dedup();
        if forges.is_empty() && self.checkout {
            return set_up.to_vec();
        }
        forges
    }

    fn check_forges(&self, forges: &[ForgeKind], set_up: &[ForgeKind], problems: &mut Problems) {
        for forge in forges.iter().filter(|forge| !set_up.contains(forge)) {
            let message = format!("this needs a [{}] table", forge.key());
            problems.at("tools").error(message);
        }
        if self.checkout && forges.is_empty() {
            let message = "this needs a [github], [gitea] or [gitlab] table";
            problems.at("checkout").error(message);
        }
        match (&self.repository, forges) {
            (Some(_), [_, _, ..]) => problems.at("repository").error(
                "it could be on more than one forge; list tools of the one that it is on, and of no other",
            ),
            (Some(name), [ForgeKind::GitHub | ForgeKind::Gitea]) if name.is_nested() => {
                let message = format!("`{name}` is not a repository; write it like \"owner/name\"");
                problems.at("repository").error(message);
            }
            _ => {}
        }
        if forges.contains(&ForgeKind::GitLab) && self.labels.iter().any(|it| it.contains(',')) {
            let message = "GitLab would take a label with a comma for two";
            problems.at("labels").error(message);
        }
    }

    /// `set_up` are the forges that have a table.
    pub fn check(&self, listed: &[String], set_up: &[ForgeKind], problems: &mut Problems) {
        self.check_forges(&self.forges(listed, set_up), set_up, problems);
        if !self.setup.is_empty() && !self.checkout {
            problems
                .at("setup")
                .error("`setup` needs `checkout = true`");
        }
        for tool in tools::among(listed) {
            let missing = match tool.need() {
                Some(Need::Checkout) if !self.checkout => "`checkout = true`",
                Some(Need::Labels) if self.labels.is_empty() => "`labels`, the list to choose from",
                _ => continue,
            };
            problems
                .at("tools")
                .error(format!("`{}` needs {missing}", tool.name));
        }
    }

    /// None if the agent has no use for a forge.
    pub fn connect(
        &self,
        listed: &[String],
        check: &[String],
        connected: &Forges,
        sandbox: &Sandbox,
        environment: &Environment,
    ) -> Option<Arc<dyn Toolset>> {
        let kinds = self.forges(listed, &connected.kinds()).into_iter();
        let forges: Vec<_> = kinds
            .filter_map(|kind| connected.get(kind).cloned())
            .collect();
        let settings = tools::Settings {
            repository: self.repository.clone(),
            checkout: self.checkout,
            check: check.to_vec(),
            labels: self.labels.clone(),
            approve_pull_requests: self.approve_pull_requests,
        };
        let checkouts = Checkouts::new(&self.setup, sandbox, environment);
        (!forges.is_empty())
            .then(|| tools::toolset(settings, listed, forges, checkouts, sandbox.clone()))
    }
}
