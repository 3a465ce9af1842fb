//! The `[github]` table, and the keys that tie an agent to a repository.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use nightdesk_triggers::support::{Problems, Setting, Site};
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::GitHub;
use super::api::{App, Credentials, RepositoryName, Settings};
use super::tools::{self, Need};
use crate::outbox::channel::markdown::Mentions;
use crate::tools::sandbox::Sandbox;
use crate::tools::{Offer, Toolset};

const ONE_CREDENTIAL: &str = "set either `token` or `app`";

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default)]
pub struct GitHubConfig {
    /// A personal access token; give this or `app`.
    token: Option<Setting>,
    /// The GitHub App to act as; give this or `token`.
    app: Option<AppConfig>,
    /// The REST API, `https://HOST/api/v3` for Enterprise Server (default `https://api.github.com`).
    api_url: Setting,
    /// Where repositories are cloned from (default: the site that `api_url` belongs to).
    git_url: Option<Setting>,
    /// Whether to ask again, after a start, for the deliveries that failed (default true).
    redeliver: bool,
    /// Webhook ids by `owner/name` or organisation, for `redeliver`; an App's own needs no entry.
    webhooks: BTreeMap<String, u64>,
    /// Whether an `@name` in the bot's text notifies that person or team (default false).
    mentions: bool,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
struct AppConfig {
    /// The App's client id or App id, as a string.
    id: Setting,
    /// The private key as GitHub hands it out, in PEM.
    private_key: Setting,
}

impl Default for GitHubConfig {
    fn default() -> Self {
        Self {
            token: None,
            app: None,
            api_url: "https://api.github.com".into(),
            git_url: None,
            redeliver: true,
            webhooks: BTreeMap::new(),
            mentions: false,
        }
    }
}

impl GitHubConfig {
    /// Reads the secrets, and does not use the network.
    pub fn client(&self, site: &Site) -> Result<GitHub> {
        let credentials = match (&self.token, &self.app) {
            (Some(token), None) => Credentials::Token(site.secret(token).context("github.token")?),
            (None, Some(app)) => {
                let id = site.text(&app.id).context("github.app.id")?;
                site.secret(&app.private_key)
                    .and_then(|pem| App::new(id, &pem))
                    .map(Credentials::App)
                    .context("github.app.private_key")?
            }
            _ => bail!("in [github], {ONE_CREDENTIAL}"),
        };
        let api_url = site.url(&self.api_url).context("github.api_url")?;
        let git_url = match &self.git_url {
            Some(url) => site.url(url).context("github.git_url")?,
            None => site_of(&api_url)?,
        };
        let settings = Settings {
            api_url,
            git_url,
            credentials,
            webhooks: self.webhooks.clone(),
            mentions: Mentions::allowed_if(self.mentions),
        };
        Ok(GitHub::new(settings, site))
    }

    pub fn redelivers(&self) -> bool {
        self.redeliver && (self.app.is_some() || !self.webhooks.is_empty())
    }

    pub(super) fn check_table(&self, problems: &mut Problems) {
        if self.token.is_some() == self.app.is_some() {
            problems.error(ONE_CREDENTIAL);
        }
        for (key, url) in [
            ("api_url", Some(&self.api_url)),
            ("git_url", self.git_url.as_ref()),
        ] {
            if let Some(url) = url.and_then(Setting::literal)
                && !Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
            {
                problems
                    .at(key)
                    .error("expected an http:// or https:// URL");
            }
        }
        for owner in self.webhooks.keys() {
            let problem = match owner.parse::<RepositoryName>() {
                Err(error) if owner.contains('/') => error.to_string(),
                Err(_) if self.app.is_some() => {
                    "an organisation's webhook needs a `token`; use the App's own".to_owned()
                }
                _ => continue,
            };
            problems.at("webhooks").at(owner).error(problem);
        }
    }
}

/// Enterprise Server keeps its API under a path, and the hosted editions under `api.`.
fn site_of(api_url: &Url) -> Result<Url> {
    let mut site = api_url.join("/")?;
    if api_url.path() == "/"
        && let Some(host) = api_url.domain().and_then(|host| host.strip_prefix("api."))
    {
        site.set_host(Some(host))?;
    }
    Ok(site)
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RepositoryConfig {
    /// The GitHub repository, as `owner/name`, for runs whose event names none.
    pub(super) repository: Option<RepositoryName>,
    /// Whether each run's workspace starts as the repository at the event's commit (default false).
    pub(super) checkout: bool,
    /// A command that fetches dependencies after the checkout, sandboxed but with network.
    pub(super) setup: Vec<String>,
    /// The labels that `github_label` may add and remove.
    pub(super) labels: Vec<String>,
    /// Whether `github_review` may approve a pull request (default false).
    pub(super) approve_pull_requests: bool,
}

impl RepositoryConfig {
    pub fn offers(&self) -> Vec<Offer> {
        tools::CATALOG.iter().map(tools::Entry::offer).collect()
    }

    pub fn checks_out(&self) -> bool {
        self.checkout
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
        site: &Site,
    ) -> Result<Arc<dyn Toolset>> {
        Ok(tools::toolset(self, listed, github, sandbox, site))
    }
}
