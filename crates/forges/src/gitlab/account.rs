//! The `[gitlab]` table, and the account that it names.

use anyhow::Context;
use async_trait::async_trait;
use nightdesk_core::forge::{ForgeKind, ForgeOrigin};
use nightdesk_core::problems::Problems;
use nightdesk_host::environment::Environment;
use nightdesk_host::setting::Setting;
use schemars::JsonSchema;
use serde::Deserialize;

use super::repository::Repository;
use crate::api::{Account, Api, Identity, Item};
use crate::error::Result;
use crate::forge::Forge;
use crate::repository_name::RepositoryName;
use crate::rest::{Address, Rest, Scope, Token, below};
use crate::settings::{ForgeSettings, check_site};

const API: &str = "api/v4";

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct GitLabConfig {
    /// The site's address (default `https://gitlab.com`).
    url: Option<Setting>,
    /// A project, group or personal access token with the scope `api`; required.
    token: Setting,
    /// Whether an `@name` in the bot's text notifies that person or group (default false).
    #[serde(default)]
    mentions: bool,
}

impl GitLabConfig {
    fn url(&self) -> Setting {
        self.url
            .clone()
            .unwrap_or_else(|| "https://gitlab.com".into())
    }
}

impl ForgeSettings for GitLabConfig {
    fn kind(&self) -> ForgeKind {
        ForgeKind::GitLab
    }

    fn check_table(&self, problems: &mut Problems) {
        check_site(&self.url(), API, &mut problems.at("url"));
    }

    fn client(&self, environment: &Environment) -> anyhow::Result<Forge> {
        let site = environment.url(&self.url()).context("gitlab.url")?;
        let token = Token::read(self.kind(), &self.token, environment)?;
        let api = below(&site, API);
        let rest = Rest::new(
            self.kind(),
            Address { api, site },
            Box::new(token),
            environment,
        );
        Ok(Forge::new(GitLab(rest), self.mentions))
    }
}

struct GitLab(Rest);

#[async_trait]
impl Account for GitLab {
    fn rest(&self) -> &Rest {
        &self.0
    }

    async fn identity(&self) -> Result<Identity> {
        #[derive(Deserialize)]
        struct Own {
            id: u64,
            username: String,
        }

        let Own { id, username } = self.0.at("user").get().await?;
        let host = self.0.site().host_str().unwrap_or("localhost");
        Ok(Identity {
            email: format!("{id}-{username}@users.noreply.{host}"),
            login: username,
        })
    }

    async fn probe(&self) -> anyhow::Result<()> {
        let advice = "check `url` and `token` in [gitlab]; the token needs the scope `api`";
        self.identity().await.map(drop).context(advice)
    }

    fn open(&self, name: RepositoryName, origin: Option<&ForgeOrigin>) -> Box<dyn Api> {
        Box::new(Repository {
            scope: Scope::new(&self.0, name),
            subject: origin.and_then(Item::of),
            is_internal: origin.is_some_and(|origin| origin.internal),
        })
    }
}
