//! Who the bot is to GitHub.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use async_trait::async_trait;
use jiff::Timestamp;
use nightdesk_core::forge::ForgeOrigin;
use reqwest::StatusCode;
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::redelivery::{self, Webhook};
use super::repository::Repository;
use super::wire::User;
use crate::api::{Account, Api, Identity, MissingDeliveries, Sweep};
use crate::error::{ForgeError, Result};
use crate::repository_name::RepositoryName;
use crate::rest::{Rest, Scope};

const ADVICE: &str = "check `api_url` and the `token` or `app` in [github]";

pub struct GitHub {
    pub rest: Rest,
    pub actor: Actor,
    pub webhooks: BTreeMap<String, u64>,
}

#[derive(PartialEq)]
pub enum Actor {
    App,
    /// The owner of a personal token.
    User,
    /// An Actions or installation token, which may not ask for its own name.
    Named(String),
}

impl GitHub {
    async fn user(&self) -> Result<String> {
        Ok(self.rest.at("user").get::<User>().await?.login)
    }

    async fn login(&self) -> Result<String> {
        #[derive(Deserialize)]
        struct Registration {
            slug: String,
        }

        match &self.actor {
            Actor::App => {
                let app: Registration = self.rest.at("app").get().await?;
                Ok(format!("{}[bot]", app.slug))
            }
            Actor::Named(login) => Ok(login.clone()),
            Actor::User => match self.user().await {
                Err(error) if error.is(StatusCode::FORBIDDEN) => Err(ForgeError::Failed(format!(
                    "{error}. For an Actions or installation token, set `login` in [github] to \
                     the name that it writes under, such as \"github-actions[bot]\""
                ))),
                outcome => outcome,
            },
        }
    }
}

#[async_trait]
impl Account for GitHub {
    fn rest(&self) -> &Rest {
        &self.rest
    }

    async fn identity(&self) -> Result<Identity> {
        let login = self.login().await?;
        let email = format!("{login}@users.noreply.github.com");
        Ok(Identity { login, email })
    }

    async fn probe(&self) -> anyhow::Result<()> {
        let login = self.login().await.context(ADVICE)?;
        match self.actor {
            Actor::User => {}
            Actor::App => {
                let installations: Vec<IgnoredAny> =
                    self.rest.at("app/installations").get().await?;
                ensure!(
                    !installations.is_empty(),
                    "{login} is installed nowhere; install the App on a repository"
                );
            }
            Actor::Named(_) => match self.user().await {
                Err(error) if error.is(StatusCode::FORBIDDEN) => {
                    let repositories = self.rest.at("installation/repositories");
                    repositories.get::<IgnoredAny>().await.context(ADVICE)?;
                }
                outcome => {
                    let owner = outcome.context(ADVICE)?;
                    ensure!(
                        owner.eq_ignore_ascii_case(&login),
                        "the token is {owner}'s, not {login}'s; remove `login` from [github]"
                    );
                }
            },
        }
        Ok(())
    }

    fn open(&self, name: RepositoryName, _origin: Option<&ForgeOrigin>) -> Box<dyn Api> {
        Box::new(Repository(Scope::new(&self.rest, name)))
    }

    async fn redeliver(&self, since: Timestamp, missing: &mut MissingDeliveries) -> Sweep {
        let own = (self.actor == Actor::App).then(|| Webhook::of_app(&self.rest));
        let named = (self.webhooks.iter()).map(|(owner, id)| Webhook::of(&self.rest, owner, *id));
        let webhooks: Vec<Webhook> = own.into_iter().chain(named).collect();
        let now = self.rest.environment().clock.now();
        redelivery::sweep(&webhooks, since, now, missing).await
    }
}
