//! The `[gitea]` table, and the account that it names.

use anyhow::Context;
use async_trait::async_trait;
use nightdesk_core::forge::{ForgeKind, ForgeOrigin};
use nightdesk_core::problems::Problems;
use nightdesk_host::environment::Environment;
use nightdesk_host::setting::Setting;
use schemars::JsonSchema;
use serde::Deserialize;

use super::repository::Repository;
use crate::api::{Account, Api, Identity};
use crate::error::Result;
use crate::forge::Forge;
use crate::github::wire::User;
use crate::repository_name::RepositoryName;
use crate::rest::{Address, Rest, Scope, Token, below};
use crate::settings::{ForgeSettings, check_site};

const API: &str = "api/v1";

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct GiteaConfig {
    /// The site's address, such as `https://git.example.com`; required.
    url: Setting,
    /// An access token of the bot's account; required.
    token: Setting,
    /// Whether an `@name` in the bot's text notifies that person or team (default false).
    #[serde(default)]
    mentions: bool,
}

impl ForgeSettings for GiteaConfig {
    fn kind(&self) -> ForgeKind {
        ForgeKind::Gitea
    }

    fn check_table(&self, problems: &mut Problems) {
        check_site(&self.url, API, &mut problems.at("url"));
    }

    fn client(&self, environment: &Environment) -> anyhow::Result<Forge> {
        let site = environment.url(&self.url).context("gitea.url")?;
        let token = Token::read(self.kind(), &self.token, environment)?;
        let api = below(&site, API);
        let rest = Rest::new(
            self.kind(),
            Address { api, site },
            Box::new(token),
            environment,
        );
        Ok(Forge::new(Gitea(rest), self.mentions))
    }
}

struct Gitea(Rest);

#[async_trait]
impl Account for Gitea {
    fn rest(&self) -> &Rest {
        &self.0
    }

    /// The account's real address may be private, so commits get the one that Gitea hides it behind.
    async fn identity(&self) -> Result<Identity> {
        let login = self.0.at("user").get::<User>().await?.login;
        let host = self.0.site().host_str().unwrap_or("localhost");
        let email = format!("{}@noreply.{host}", login.to_lowercase());
        Ok(Identity { login, email })
    }

    async fn probe(&self) -> anyhow::Result<()> {
        let advice = "check `url` and `token` in [gitea]; the token needs the scopes read:user, \
                      read:organization, write:issue and write:repository";
        self.identity().await.map(drop).context(advice)
    }

    fn open(&self, name: RepositoryName, _origin: Option<&ForgeOrigin>) -> Box<dyn Api> {
        Box::new(Repository(Scope::new(&self.0, name)))
    }
}
