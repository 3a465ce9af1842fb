//! The two halves of `nightdesk login mcp.NAME`, before and after a person's visit.

use anyhow::{Context, Result, bail, ensure};
use nightdesk_host::login::{Authorization, Grant};
use url::Url;

use super::account::{Account, Attempt, Tokens};
use super::config::GrantType;
use super::provider::TokenError;
use super::{OAuth, add_scopes};

impl OAuth {
    /// `challenge` is what the server says to a request without a token.
    pub async fn address(
        &self,
        authorization: &Authorization,
        challenge: Option<String>,
    ) -> Result<Url> {
        let settings = &self.settings;
        ensure!(
            settings.grant != Some(GrantType::ClientCredentials),
            "{} gets its tokens with its client's credentials, and needs no login",
            self.part
        );
        let account = self.accounts.load().await?;
        let challenge = challenge.or(account.challenge.clone());
        let mut provider = match self.provider(&account, challenge.as_deref()).await {
            Err(TokenError::Passing(why)) if settings.issuer.is_none() => {
                bail!("{why}. If that is on a private network, set `oauth.issuer`")
            }
            found => found?,
        };
        let mut scopes = provider.scopes(settings).await;
        let is_same_server = account.issuer.as_ref() == Some(&provider.issuer);
        if is_same_server && (settings.scopes.is_none() || !account.wanted.is_empty()) {
            add_scopes(&mut scopes, account.asked.iter().chain(&account.wanted));
        }
        let offline = provider.offline_scope(&scopes);
        add_scopes(&mut scopes, &offline);
        let client = match &settings.client {
            Some(client) => client.clone(),
            None => {
                provider
                    .register(settings, &authorization.redirect_uri, &scopes)
                    .await?
            }
        };
        let issuer = provider.issuer.clone();
        let (address, state) = provider.address(&client, authorization, &scopes).await?;
        let attempt = Attempt {
            client: settings.client.is_none().then_some(client),
            issuer,
            challenge,
            scopes,
            state,
        };
        // A scope that the provider does not know must not spoil every later login.
        let begin = |account: &mut Account| {
            (account.attempt, account.wanted) = (Some(attempt.clone()), Vec::new())
        };
        self.accounts.update(begin).await?;
        Ok(address)
    }

    pub async fn redeem(&self, grant: &Grant) -> Result<()> {
        self.accounts.mask(&grant.code);
        let account = self.accounts.load().await?;
        let attempt = account.attempt.as_ref().context("no login is under way")?;
        let provider = self
            .provider(&account, attempt.challenge.as_deref())
            .await?;
        ensure!(
            provider.issuer == attempt.issuer,
            "the authorization server changed during the login"
        );
        let client = self.settings.client.as_ref().or(attempt.client.as_ref());
        let client = client.context("the login under way has no client")?;
        let answer = provider
            .redeem(client, grant, attempt.state.clone())
            .await?;
        let signed_in = Account {
            tokens: Some(Tokens::of(&answer, self.clock.now())?),
            issuer: Some(attempt.issuer.clone()),
            client: attempt.client.clone(),
            challenge: attempt.challenge.clone(),
            asked: attempt.scopes.clone(),
            ..Account::default()
        };
        self.accounts
            .update(|account| *account = signed_in.clone())
            .await
    }
}
