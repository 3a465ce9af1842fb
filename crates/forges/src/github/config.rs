//! The `[github]` table.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use nightdesk_channels::markdown::Mentions;
use nightdesk_core::problems::Problems;
use nightdesk_host::environment::Environment;
use nightdesk_host::setting::Setting;
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::GitHub;
use super::api::{App, Credentials, RepositoryName, Settings, git_login};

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
    pub fn client(&self, environment: &Environment) -> Result<GitHub> {
        let credentials = match (&self.token, &self.app) {
            (Some(token), None) => {
                let token = environment.secret(token).context("github.token")?;
                environment.secrets.add(&git_login(&token));
                Credentials::Token(token)
            }
            (None, Some(app)) => {
                let id = environment.text(&app.id).context("github.app.id")?;
                environment
                    .secret(&app.private_key)
                    .and_then(|pem| App::new(id, &pem))
                    .map(Credentials::App)
                    .context("github.app.private_key")?
            }
            _ => bail!("in [github], {ONE_CREDENTIAL}"),
        };
        let api_url = environment.url(&self.api_url).context("github.api_url")?;
        let git_url = match &self.git_url {
            Some(url) => environment.url(url).context("github.git_url")?,
            None => site_of(&api_url)?,
        };
        let settings = Settings {
            api_url,
            git_url,
            credentials,
            webhooks: self.webhooks.clone(),
            mentions: Mentions::allowed_if(self.mentions),
        };
        Ok(GitHub::new(settings, environment))
    }

    pub fn redelivers(&self) -> bool {
        self.redeliver && (self.app.is_some() || !self.webhooks.is_empty())
    }

    pub(super) fn check_table(&self, problems: &mut Problems) {
        if self.token.is_some() == self.app.is_some() {
            problems.error(ONE_CREDENTIAL);
        }
        self.api_url.check_url(&mut problems.at("api_url"));
        if let Some(url) = &self.git_url {
            url.check_url(&mut problems.at("git_url"));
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
    let mut environment = api_url.join("/")?;
    if api_url.path() == "/"
        && let Some(host) = api_url.domain().and_then(|host| host.strip_prefix("api."))
    {
        environment.set_host(Some(host))?;
    }
    Ok(environment)
}
