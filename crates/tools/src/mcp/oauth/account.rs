//! What is kept of a server's login, as one document that all nodes share.

use std::time::Duration;

use anyhow::{Context, Result};
use aws_lc_rs::digest::{SHA256, digest};
use jiff::Timestamp;
use nightdesk_host::environment::Environment;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::config::{Registration, Settings};

/// A token is renewed this long before its end, or after half of its life.
const MARGIN: Duration = Duration::from_mins(1);
/// From its last use, so that the list of secrets does not grow.
const MASKED_FOR: Duration = Duration::from_hours(48);

/// This is a stored format: add to it, and never change it.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Account {
    pub tokens: Option<Tokens>,
    /// The authorization server that gave them.
    pub issuer: Option<String>,
    /// The client that they are for, unless the config names it.
    pub client: Option<Registration>,
    /// They came without a login.
    pub is_machine: bool,
    /// The server's `WWW-Authenticate`, with which its authorization server was found.
    pub challenge: Option<String>,
    /// The scopes that were asked for.
    pub asked: Vec<String>,
    /// Further scopes that the server has demanded since.
    pub wanted: Vec<String>,
    /// Why the tokens are gone.
    pub lapse: Option<String>,
    /// Until then, one node alone may use the refresh token. A second use can end the login.
    pub renewing_until: Option<Timestamp>,
    pub attempt: Option<Attempt>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Tokens {
    pub access: String,
    pub refresh: Option<String>,
    pub renew_at: Option<Timestamp>,
    pub expires: Option<Timestamp>,
}

/// A login that has its address, and waits for its code.
#[derive(Clone, Serialize, Deserialize)]
pub struct Attempt {
    pub issuer: String,
    pub client: Option<Registration>,
    pub challenge: Option<String>,
    pub scopes: Vec<String>,
    /// What the library needs to check the redirect.
    pub state: Value,
}

impl Account {
    pub fn access_token(&self) -> Option<&str> {
        self.tokens.as_ref().map(|tokens| tokens.access.as_str())
    }

    fn secrets(&self) -> impl Iterator<Item = &String> {
        let tokens = self
            .tokens
            .iter()
            .flat_map(|it| [Some(&it.access), it.refresh.as_ref()]);
        let clients = self
            .client
            .iter()
            .chain(self.attempt.iter().flat_map(|it| &it.client));
        tokens.chain(clients.map(|it| it.secret.as_ref())).flatten()
    }
}

impl Tokens {
    /// `answer` is that of the token endpoint.
    pub fn of(answer: &Value, now: Timestamp) -> Result<Self> {
        let text = |key: &str| {
            answer[key]
                .as_str()
                .filter(|it| !it.is_empty())
                .map(str::to_owned)
        };
        let life = answer["expires_in"]
            .as_u64()
            .filter(|it| *it > 0)
            .map(Duration::from_secs);
        let after = |time: Duration| now.checked_add(time).ok();
        Ok(Self {
            access: text("access_token").context("the token endpoint gave no `access_token`")?,
            refresh: text("refresh_token"),
            renew_at: life.and_then(|life| after(life - MARGIN.min(life / 2))),
            expires: life.and_then(after),
        })
    }
}

/// Reads and writes the account, and masks the secrets in it.
pub struct AccountStore {
    key: String,
    environment: Environment,
}

impl AccountStore {
    /// Another address or client starts afresh, so a token goes only where it was meant for.
    pub fn new(name: &str, settings: &Settings, environment: &Environment) -> Self {
        let client = settings.client.as_ref().map(|it| &it.id);
        let identity = json!([settings.resource.as_str(), client, settings.grant]).to_string();
        let mark = hex::encode(&digest(&SHA256, identity.as_bytes()).as_ref()[..12]);
        Self {
            key: format!("mcp:{name}:{mark}"),
            environment: environment.clone(),
        }
    }

    pub async fn load(&self) -> Result<Account> {
        Ok(self.read().await?.0)
    }

    /// Applies `edit` to the latest account, again if another node has changed it meanwhile.
    pub async fn update<T>(&self, edit: impl Fn(&mut Account) -> T) -> Result<T> {
        loop {
            let (mut account, old) = self.read().await?;
            let outcome = edit(&mut account);
            account.secrets().for_each(|secret| self.mask(secret));
            let (vault, new) = (&self.environment.vault, serde_json::to_string(&account)?);
            if old.as_ref() == Some(&new) || vault.replace(&self.key, old.as_deref(), &new).await? {
                return Ok(outcome);
            }
        }
    }

    pub fn mask(&self, secret: &str) {
        let now = self.environment.clock.now();
        self.environment
            .secrets
            .add_token(secret, now + MASKED_FOR, now);
    }

    async fn read(&self) -> Result<(Account, Option<String>)> {
        let stored = self.environment.vault.load(&self.key).await?;
        let account = stored.as_deref().map(serde_json::from_str).transpose();
        let account: Account = account
            .context("the stored login cannot be read")?
            .unwrap_or_default();
        account.secrets().for_each(|secret| self.mask(secret));
        Ok((account, stored))
    }
}
