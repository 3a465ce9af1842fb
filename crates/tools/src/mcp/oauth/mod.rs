//! OAuth for a server: a person's login or a machine's credentials, and tokens that stay fresh.

mod account;
mod config;
mod login;
mod provider;
mod renewal;

use std::sync::Arc;

use anyhow::{Result, anyhow};
use jiff::Timestamp;
use nightdesk_core::text::excerpt;
use nightdesk_core::tool::LoginNeeded;
use nightdesk_host::clock::Clock;
use nightdesk_host::environment::Environment;
use rmcp::transport::auth::WWWAuthenticateParams;
use tokio::sync::Mutex;
use url::Url;

use super::failure::Denial;
use account::{Account, AccountStore};
pub use config::OAuthConfig;
use config::Settings;
use provider::{Provider, TokenError};
pub use renewal::Outage;

pub struct OAuth {
    /// What to write after `nightdesk login`.
    part: String,
    settings: Settings,
    accounts: AccountStore,
    clock: Arc<dyn Clock>,
    /// Held while this process renews the token.
    trouble: Mutex<Option<renewal::Trouble>>,
}

impl OAuth {
    pub fn new(
        name: &str,
        config: &OAuthConfig,
        url: &Url,
        environment: &Environment,
    ) -> Result<Arc<Self>> {
        let settings = config.read(url, environment)?;
        Ok(Arc::new(Self {
            part: format!("mcp.{name}"),
            accounts: AccountStore::new(name, &settings, environment),
            clock: environment.clock.clone(),
            trouble: Mutex::default(),
            settings,
        }))
    }

    /// The access token to send. A machine has none until the server has said where to get one.
    pub async fn token(self: &Arc<Self>) -> Result<Option<String>> {
        let account = self.load().await?;
        let Some(tokens) = &account.tokens else {
            return match account.lapse.is_none() && self.settings.may_be_machine() {
                true => Ok(None),
                false => Err(self.signed_out(&account)),
            };
        };
        let has_come = |time: Option<Timestamp>| time.is_some_and(|time| time <= self.clock.now());
        if !has_come(tokens.renew_at) {
            return Ok(Some(tokens.access.clone()));
        }
        match self.renew(Some(tokens.access.clone()), None).await {
            Err(_) if !has_come(tokens.expires) => Ok(Some(tokens.access.clone())),
            renewed => renewed.map(Some),
        }
    }

    /// A token that may do better than the one that was `sent`, if there can be one.
    pub async fn after_denial(
        self: &Arc<Self>,
        sent: Option<String>,
        denial: &Denial,
        was_new: bool,
    ) -> Result<Option<String>> {
        let (account, challenge) = (self.load().await?, denial.challenge.clone());
        if sent.is_none() || account.access_token() != sent.as_deref() {
            return self.renew(sent, challenge).await.map(Some);
        }
        match denial.status {
            401 if !was_new => self.renew(sent, challenge).await.map(Some),
            401 if !account.is_machine => {
                Err(self.needs_login("the server refuses even a new token"))
            }
            401 => Ok(None),
            _ => self.step_up(&account, denial).await,
        }
    }

    /// Scopes that were asked for and not given are not asked for again.
    async fn step_up(
        self: &Arc<Self>,
        account: &Account,
        denial: &Denial,
    ) -> Result<Option<String>> {
        let challenge = denial.challenge.as_deref().unwrap_or_default();
        let demand = WWWAuthenticateParams::parse(challenge, &self.settings.resource);
        let named = demand
            .scope
            .as_deref()
            .filter(|_| demand.is_insufficient_scope());
        let named = named
            .unwrap_or_default()
            .split_whitespace()
            .map(str::to_owned);
        let lacking = Vec::from_iter(named.filter(|scope| !account.asked.contains(scope)));
        // No person would see a machine take more than the config gives it.
        if lacking.is_empty() || (account.is_machine && self.settings.scopes.is_some()) {
            return Ok(None);
        }
        let note = |account: &mut Account| add_scopes(&mut account.wanted, &lacking);
        self.accounts.update(note).await?;
        match account.is_machine {
            true => self
                .renew(account.access_token().map(str::to_owned), None)
                .await
                .map(Some),
            false => Err(self.needs_login(&format!(
                "a call needs more access: {}",
                excerpt(&lacking.join(" "), 300)
            ))),
        }
    }

    /// A client that the config names belongs to one authorization server, and goes to no other.
    async fn provider(
        &self,
        account: &Account,
        challenge: Option<&str>,
    ) -> Result<Provider, TokenError> {
        let provider = Provider::discover(&self.settings, challenge).await?;
        let is_bound = self.settings.client.is_some() && self.settings.issuer.is_none();
        match &account.issuer {
            Some(old) if is_bound && *old != provider.issuer => Err(TokenError::Refused(format!(
                "the server now names the authorization server {}, and not {old}; if its client is known there too, set `oauth.issuer`",
                provider.issuer
            ))),
            _ => Ok(provider),
        }
    }

    async fn load(&self) -> Result<Account> {
        let loaded = self.accounts.load().await;
        loaded.map_err(|error| {
            anyhow!(Outage(format!(
                "cannot read the login of {}: {error:#}",
                self.part
            )))
        })
    }

    fn signed_out(&self, account: &Account) -> anyhow::Error {
        self.needs_login(account.lapse.as_deref().unwrap_or("nobody has signed in"))
    }

    fn needs_login(&self, why: &str) -> anyhow::Error {
        let (part, why) = (self.part.clone(), why.to_owned());
        LoginNeeded { part, why }.into()
    }
}

fn add_scopes<'a>(scopes: &mut Vec<String>, more: impl IntoIterator<Item = &'a String>) {
    for scope in more {
        if !scopes.contains(scope) {
            scopes.push(scope.clone());
        }
    }
}
