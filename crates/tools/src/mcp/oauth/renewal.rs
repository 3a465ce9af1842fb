//! Gets a new access token, on one node at a time.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use nightdesk_host::task;
use tokio::time::{Instant, sleep};

use super::account::{Account, Tokens};
use super::config::GrantType;
use super::provider::{Provider, TokenError};
use super::{OAuth, add_scopes};

/// Longer than the library waits for the token endpoint.
const TURN: Duration = Duration::from_secs(40);
const POLL: Duration = Duration::from_millis(200);
/// How long a failure is remembered, so that waiting calls do not each try in turn.
const REST: Duration = Duration::from_secs(2);
/// After this, a failure that looked like an outage is put to a person.
const LONGEST_OUTAGE: Duration = Duration::from_mins(10);
/// A new refresh token is the only one that works, so the store is tried this often.
const SAVES: usize = 30;
const REVOKED: &str = "its login has expired or was revoked";

/// No token can be had now, for a reason that may pass.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Outage(pub String);

pub(super) struct Trouble {
    since: Instant,
    latest: Instant,
    why: String,
}

impl OAuth {
    /// The token that replaces `stale`, whoever gets it. In a task of its own, as a refresh token
    /// must not be lost with a call that is cancelled.
    pub(super) async fn renew(
        self: &Arc<Self>,
        stale: Option<String>,
        challenge: Option<String>,
    ) -> Result<String> {
        let oauth = self.clone();
        task::spawn_for_result(async move { oauth.renew_alone(stale, challenge).await }).await?
    }

    async fn renew_alone(
        &self,
        stale: Option<String>,
        challenge: Option<String>,
    ) -> Result<String> {
        let mut trouble = self.trouble.lock().await;
        loop {
            let account = self.load().await?;
            if account.access_token() != stale.as_deref() {
                *trouble = None;
                let token = account.access_token().map(str::to_owned);
                return token.ok_or_else(|| self.signed_out(&account));
            }
            if let Some(trouble) = trouble.as_ref().filter(|it| it.latest.elapsed() < REST) {
                return Err(self.outage(&account, trouble));
            }
            if self.is_being_renewed(&account) {
                sleep(POLL).await;
                continue;
            }
            let challenge = challenge.as_deref().or(account.challenge.as_deref());
            match self.try_renewal(&account, challenge).await {
                Ok(None) => {}
                Ok(Some(tokens)) => {
                    *trouble = None;
                    return Ok(tokens.access);
                }
                Err(TokenError::Passing(why)) => {
                    let is_going_on = |it: &&Trouble| it.latest.elapsed() < 2 * LONGEST_OUTAGE;
                    let latest = Instant::now();
                    let since = trouble
                        .as_ref()
                        .filter(is_going_on)
                        .map_or(latest, |it| it.since);
                    return Err(
                        self.outage(&account, trouble.insert(Trouble { since, latest, why }))
                    );
                }
                Err(error) if self.is_machine(&account) => {
                    return Err(anyhow!(
                        "{} gets no token; check its `oauth`: {error}",
                        self.part
                    ));
                }
                Err(TokenError::Revoked(_)) => return Err(self.needs_login(REVOKED)),
                Err(error) => return Err(self.needs_login(&error.to_string())),
            }
        }
    }

    /// `None` if another node came first.
    async fn try_renewal(
        &self,
        account: &Account,
        challenge: Option<&str>,
    ) -> Result<Option<Tokens>, TokenError> {
        let provider = self.provider(account, challenge).await?;
        let is_machine = self.is_machine(account)
            || (account.tokens.is_none() && provider.is_only_for_machines());
        let mut scopes = provider.scopes(&self.settings).await;
        if self.settings.scopes.is_none() {
            add_scopes(&mut scopes, account.asked.iter().chain(&account.wanted));
        }
        if !self.take_turn(account).await? {
            return Ok(None);
        }
        let issuer = provider.issuer.clone();
        let answer = self
            .ask_for_tokens(provider, account, is_machine.then_some(&scopes))
            .await;
        let record = |latest: &mut Account| {
            // Someone has signed in meanwhile.
            if latest.tokens != account.tokens {
                return;
            }
            latest.renewing_until = None;
            match &answer {
                Ok(tokens) if is_machine => {
                    (latest.tokens, latest.is_machine) = (Some(tokens.clone()), true);
                    (latest.issuer, latest.asked) = (Some(issuer.clone()), scopes.clone());
                    latest.challenge = challenge.map(str::to_owned);
                }
                Ok(tokens) => latest.tokens = Some(tokens.clone()),
                Err(TokenError::Revoked(_)) => {
                    (latest.tokens, latest.lapse) = (None, Some(REVOKED.to_owned()));
                }
                Err(_) => {}
            }
        };
        self.keep(record).await?;
        answer.map(Some)
    }

    /// With `scopes`, it asks as a machine.
    async fn ask_for_tokens(
        &self,
        provider: Provider,
        account: &Account,
        scopes: Option<&Vec<String>>,
    ) -> Result<Tokens, TokenError> {
        let refused = |why: &str| Err(TokenError::Refused(why.to_owned()));
        let client = self.settings.client.as_ref().or(account.client.as_ref());
        let answer = match (client, scopes, &account.tokens) {
            (Some(client), Some(scopes), _) => provider.serve_machine(client, scopes).await?,
            (None, ..) | (_, _, None) => return refused("nobody has signed in"),
            _ if account.issuer.as_ref() != Some(&provider.issuer) => {
                return refused("the server has a new authorization server");
            }
            (Some(client), None, Some(tokens)) => match &tokens.refresh {
                Some(token) => provider.refresh(client, token).await?,
                None => return refused("its token has ended, and came without a refresh token"),
            },
        };
        Tokens::of(&answer, self.clock.now()).map_err(passing)
    }

    async fn take_turn(&self, account: &Account) -> Result<bool, TokenError> {
        let take = |latest: &mut Account| {
            let is_free = latest.tokens == account.tokens && !self.is_being_renewed(latest);
            if is_free {
                latest.renewing_until = Some(self.clock.now() + TURN);
            }
            is_free
        };
        self.accounts.update(take).await.map_err(passing)
    }

    async fn keep(&self, record: impl Fn(&mut Account)) -> Result<(), TokenError> {
        for _ in 1..SAVES {
            match self.accounts.update(&record).await {
                Ok(()) => return Ok(()),
                Err(_) => sleep(Duration::from_secs(1)).await,
            }
        }
        self.accounts.update(&record).await.map_err(passing)
    }

    fn is_being_renewed(&self, account: &Account) -> bool {
        account
            .renewing_until
            .is_some_and(|until| self.clock.now() < until)
    }

    fn is_machine(&self, account: &Account) -> bool {
        account.is_machine || self.settings.grant == Some(GrantType::ClientCredentials)
    }

    fn outage(&self, account: &Account, Trouble { since, why, .. }: &Trouble) -> anyhow::Error {
        match since.elapsed() < LONGEST_OUTAGE || self.is_machine(account) {
            true => Outage(format!("{} gets no new token: {why}", self.part)).into(),
            false => self.needs_login(&format!("it gets no new token: {why}")),
        }
    }
}

fn passing(error: anyhow::Error) -> TokenError {
    TokenError::Passing(format!("{error:#}"))
}
