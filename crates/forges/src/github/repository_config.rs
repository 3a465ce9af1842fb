//! The keys that tie an agent to a repository.

use std::sync::Arc;

use anyhow::Result;
use nightdesk_core::problems::Problems;
use nightdesk_core::tool::Offer;
use nightdesk_host::environment::Environment;
use nightdesk_host::tool::Toolset;
use nightdesk_tools::sandbox::Sandbox;
use schemars::JsonSchema;
use serde::Deserialize;

use super::GitHub;
use super::api::RepositoryName;
use super::checkout::Checkouts;
use super::tools::{self, Need};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RepositoryConfig {
    /// The GitHub repository, as `owner/name`, for runs whose event names none.
    repository: Option<RepositoryName>,
    /// Whether each run's workspace starts as the repository at the event's commit (default false).
    checkout: bool,
    /// A command that fetches dependencies after the checkout, sandboxed but with network.
    setup: Vec<String>,
    /// The labels that `github_label` may add and remove.
    labels: Vec<String>,
    /// Whether `github_review` may approve a pull request (default false).
    approve_pull_requests: bool,
}

impl RepositoryConfig {
    pub fn offers(&self) -> Vec<Offer> {
        tools::CATALOG.iter().map(tools::Entry::offer).collect()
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

    pub fn is_used(&self, listed: &[String]) -> bool {
        self.checkout || tools::among(listed).next().is_some()
    }

    pub fn check(&self, listed: &[String], has_github: bool, problems: &mut Problems) {
        if self.is_used(listed) && !has_github {
            let key = if self.checkout { "checkout" } else { "tools" };
            problems
                .at(key)
                .error("this needs a [github] table with a `token` or an `app`");
        }
        if !self.setup.is_empty() && !self.checkout {
            problems
                .at("setup")
                .error("`setup` needs `checkout = true`");
        }
        for tool in tools::among(listed) {
            let missing = match tool.need {
                Some(Need::Checkout) if !self.checkout => "`checkout = true`",
                Some(Need::Labels) if self.labels.is_empty() => "`labels`, the list to choose from",
                _ => continue,
            };
            problems
                .at("tools")
                .error(format!("`{}` needs {missing}", tool.name));
        }
    }

    pub fn connect(
        &self,
        listed: &[String],
        github: &GitHub,
        sandbox: &Sandbox,
        environment: &Environment,
    ) -> Result<Arc<dyn Toolset>> {
        let settings = tools::Settings {
            repository: self.repository.clone(),
            checkout: self.checkout,
            labels: self.labels.clone(),
            approve_pull_requests: self.approve_pull_requests,
        };
        let checkouts = Checkouts::new(&self.setup, sandbox, environment);
        Ok(tools::toolset(settings, listed, github, checkouts))
    }
}
