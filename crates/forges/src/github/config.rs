//! The `[github]` table.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use nightdesk_core::forge::ForgeKind;
use nightdesk_core::problems::Problems;
use nightdesk_host::environment::Environment;
use nightdesk_host::setting::Setting;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::account::{Actor, GitHub};
use super::app::App;
use crate::forge::Forge;
use crate::repository_name::RepositoryName;
use crate::rest::{Address, Credentials, Rest, Token};
use crate::settings::ForgeSettings;

const ONE_CREDENTIAL: &str = "set either `token` or `app`";

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default)]
pub struct GitHubConfig {
    /// A personal access token; give this or `app`.
    token: Option<Setting>,
    /// The name under which an Actions or installation `token` writes, such as "github-actions[bot]" (default: GitHub is asked).
    login: Option<String>,
    /// The GitHub App to act as; give this or `token`.
    app: Option<AppConfig>,
    /// The REST API, `https://HOST/api/v3` for Enterprise Server (default `https://api.github.com`).
    api_url: Setting,
    /// Where repositories are cloned from (default: the site that `api_url` belongs to).
    git_url: Option<Setting>,
    /// Whether to ask again for the deliveries that failed (default true).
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
            login: None,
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
    pub fn redelivers(&self) -> bool {
        self.redeliver && (self.app.is_some() || !self.webhooks.is_empty())
    }
}

impl ForgeSettings for GitHubConfig {
    fn kind(&self) -> ForgeKind {
        ForgeKind::GitHub
    }

    fn client(&self, environment: &Environment) -> Result<Forge> {
        let (credentials, actor): (Box<dyn Credentials>, _) = match (&self.token, &self.app) {
            (Some(token), None) => (
                Box::new(Token::read(self.kind(), token, environment)?),
                self.login.clone().map_or(Actor::User, Actor::Named),
            ),
            (None, Some(app)) => {
                let id = environment.text(&app.id).context("github.app.id")?;
                let app = environment
                    .secret(&app.private_key)
                    .and_then(|pem| App::new(id, &pem))
                    .context("github.app.private_key")?;
                (Box::new(app), Actor::App)
            }
            _ => bail!("in [github], {ONE_CREDENTIAL}"),
        };
        let api = environment.url(&self.api_url).context("github.api_url")?;
        let site = match &self.git_url {
            Some(url) => environment.url(url).context("github.git_url")?,
            None => site_of(&api)?,
        };
        let github = GitHub {
            rest: Rest::new(self.kind(), Address { api, site }, credentials, environment),
            actor,
            webhooks: self.webhooks.clone(),
        };
        Ok(Forge::new(github, self.mentions))
    }

    fn check_table(&self, problems: &mut Problems) {
        if self.token.is_some() == self.app.is_some() {
            problems.error(ONE_CREDENTIAL);
        }
        if self.login.is_some() && self.app.is_some() {
            let message = "it is for a `token`; an `app` knows its own name";
            problems.at("login").error(message);
        }
        self.api_url.check_url(&mut problems.at("api_url"));
        if let Some(url) = &self.git_url {
            url.check_url(&mut problems.at("git_url"));
        }
        for owner in self.webhooks.keys() {
            let problem = match RepositoryName::flat(owner) {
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
