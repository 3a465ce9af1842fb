//! Access tokens for XOAUTH2, from a refresh token that the provider may replace at any refresh.

use std::time::Duration;

use anyhow::Context;
use jiff::Timestamp;
use nightdesk_core::text::excerpt;
use nightdesk_core::units::Size;
use nightdesk_host::environment::Environment;
use nightdesk_host::login::{Authorization, Grant, SignIn};
use nightdesk_host::setting::Setting;
use reqwest::StatusCode;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{Mutex, Notify};
use url::Url;

use super::provider::Provider;
use super::{Fault, fingerprint};

/// A token is given up this many seconds before it ends.
const MARGIN: u64 = 60;
const MASKED_FOR: Duration = Duration::from_hours(7 * 24);
const LONGEST_LIFE: u64 = 3600;
const MAX_ANSWER: Size = Size(1 << 20);

/// A mailbox and a channel may share a refresh token, and only one at a time may replace it.
static REFRESHING: Mutex<()> = Mutex::const_new(());
/// Wakes the triggers that are waiting to try a refused sign-in again.
pub(super) static SIGNED_IN: Notify = Notify::const_new();

/// An OAuth 2 client that a person lets use the account, with `nightdesk login`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(rename = "MailOAuth")]
pub struct OAuthConfig {
    /// The provider's token endpoint.
    pub token_url: Setting,
    /// The client's id.
    pub client_id: Setting,
    /// The client's secret, if it has one.
    pub client_secret: Option<Setting>,
    /// Where `nightdesk login` sends a person; by default Google's, or `token_url` with "authorize" for its final "token".
    pub authorize_url: Option<Setting>,
    /// What `nightdesk login` asks for; by default IMAP and SMTP at Google and Microsoft, and nothing elsewhere.
    pub scopes: Option<Vec<String>>,
    /// A refresh token from elsewhere, in place of `nightdesk login`; the store keeps those that replace it.
    pub refresh_token: Option<Setting>,
}

impl OAuthConfig {
    /// `part` is what to write after `nightdesk login`.
    pub(super) fn connect(
        &self,
        part: &str,
        user: &str,
        timeout: Duration,
        environment: &Environment,
    ) -> anyhow::Result<OAuth> {
        let (url, client_id) = (
            environment.url(&self.token_url)?,
            environment.text(&self.client_id)?,
        );
        let secret = |setting: &Option<_>| {
            setting
                .as_ref()
                .map(|it| environment.secret(it))
                .transpose()
        };
        let configured = secret(&self.refresh_token)?;
        // Configuring another token, client or user starts afresh.
        let key = match &configured {
            Some(token) => fingerprint(&[token.as_bytes()]),
            None => {
                fingerprint(&[url.as_str(), &client_id, &user.to_lowercase()].map(str::as_bytes))
            }
        };
        Ok(OAuth {
            authorize_url: self.authorize_url(&url, &client_id, user, environment)?,
            url,
            client_id,
            client_secret: secret(&self.client_secret)?,
            configured,
            vault_key: format!("oauth:{key}"),
            remedy: format!("run `nightdesk login {part}` and sign in as {user}"),
            timeout,
            environment: environment.clone(),
            current: Mutex::default(),
        })
    }

    /// With the parameters that are the same at every sign-in.
    fn authorize_url(
        &self,
        token_url: &Url,
        client_id: &str,
        user: &str,
        environment: &Environment,
    ) -> anyhow::Result<Option<Url>> {
        let provider = Provider::of(token_url);
        let configured = self.authorize_url.as_ref().map(|url| environment.url(url));
        let scopes = (self.scopes.as_ref()).map_or(provider.scopes.join(" "), |own| own.join(" "));
        Ok(configured
            .transpose()?
            .or(provider.authorize_url)
            .map(|mut url| {
                url.query_pairs_mut()
                    .extend_pairs([("client_id", client_id), ("login_hint", user)])
                    .extend_pairs(Some(("scope", &scopes)).filter(|_| !scopes.is_empty()))
                    .extend_pairs(provider.parameters);
                url
            }))
    }
}

pub struct OAuth {
    url: Url,
    authorize_url: Option<Url>,
    client_id: String,
    client_secret: Option<String>,
    /// The refresh token to use until the store has one.
    configured: Option<String>,
    vault_key: String,
    /// What a person must do to get a refresh token.
    remedy: String,
    timeout: Duration,
    environment: Environment,
    /// An access token, and until when it is used.
    current: Mutex<Option<(String, Timestamp)>>,
}

impl OAuth {
    /// The last access token, if it has time left.
    pub async fn cached(&self) -> Option<String> {
        let (token, until) = self.current.lock().await.clone()?;
        (self.environment.clock.now() < until).then_some(token)
    }

    pub async fn fresh(&self) -> Result<String, Fault> {
        let _turn = REFRESHING.lock().await;
        let stored = self.environment.vault.load(&self.vault_key).await;
        let refresh_token = (stored.map_err(store_fault)?.or(self.configured.clone()))
            .ok_or_else(|| Fault::Lasting(format!("nobody has signed in; {}", self.remedy)))?;
        self.mask(&refresh_token);
        let grant = [
            ("grant_type", "refresh_token"),
            ("refresh_token", &refresh_token),
        ];
        let answer = self.exchange(&grant, &refresh_token).await?;
        if let Some(new) = token(&answer, "refresh_token").filter(|new| *new != refresh_token) {
            self.keep(new).await?;
        }
        let token = token(&answer, "access_token").ok_or_else(|| {
            Fault::Passing("the token endpoint's answer has no `access_token`".to_owned())
        })?;
        let life = answer["expires_in"].as_u64().unwrap_or(0).min(LONGEST_LIFE);
        let until = self.environment.clock.now() + Duration::from_secs(life.saturating_sub(MARGIN));
        *self.current.lock().await = Some((token.to_owned(), until));
        Ok(token.to_owned())
    }

    /// `secret` is the part of the `grant` that an error must not repeat.
    async fn exchange(&self, grant: &[(&str, &str)], secret: &str) -> Result<Value, Fault> {
        let mut form = vec![("client_id", self.client_id.as_str())];
        form.extend((self.client_secret.as_deref()).map(|secret| ("client_secret", secret)));
        form.extend(grant);
        let request = self.environment.http.post(self.url.clone()).form(&form);
        let response = request
            .timeout(self.timeout)
            .send()
            .await
            .map_err(|error| {
                let error = anyhow::Error::from(error.without_url());
                Fault::Passing(format!("cannot reach the token endpoint: {error:#}"))
            })?;
        let status = response.status();
        let body = nightdesk_host::http::read_body(response, MAX_ANSWER.0).await;
        if body.as_ref().is_ok_and(|body| !body.is_whole) {
            let why = format!("the token endpoint's answer is larger than {MAX_ANSWER}");
            return Err(Fault::Passing(why));
        }
        let answer = serde_json::from_slice(&body.unwrap_or_default().bytes);
        let answer: Value = answer.unwrap_or_default();
        if status.is_success() {
            let tokens = ["access_token", "refresh_token"].map(|key| token(&answer, key));
            tokens
                .into_iter()
                .flatten()
                .for_each(|token| self.mask(token));
            return Ok(answer);
        }
        let said = ["error", "error_description"].map(|key| answer[key].as_str().unwrap_or(""));
        let said = excerpt(&said.join(" ").replace(secret, "[secret]"), 300);
        let reason = format!("the token endpoint answered {status}: {said}");
        Err(match status {
            StatusCode::BAD_REQUEST | StatusCode::UNAUTHORIZED => {
                Fault::Lasting(format!("{reason}; check the client, or {}", self.remedy))
            }
            _ => Fault::Passing(reason),
        })
    }

    async fn keep(&self, refresh_token: &str) -> Result<(), Fault> {
        let saved = self.environment.vault.save(&self.vault_key, refresh_token);
        saved.await.map_err(store_fault)
    }

    /// Only for a while: each renewal masks the tokens in use anew, so the list does not grow.
    fn mask(&self, token: &str) {
        let now = self.environment.clock.now();
        (self.environment.secrets).add_token(token, now + MASKED_FOR, now);
    }
}

#[async_trait::async_trait]
impl SignIn for OAuth {
    async fn address(&self, authorization: &Authorization) -> anyhow::Result<Url> {
        let url = self.authorize_url.clone();
        let url =
            url.context("set `oauth.authorize_url` to the provider's authorization endpoint")?;
        Ok(authorization.added_to(url))
    }

    async fn redeem(&self, grant: &Grant) -> anyhow::Result<()> {
        let _turn = REFRESHING.lock().await;
        let answer = self.exchange(&grant.form(), &grant.code).await?;
        let refresh_token = token(&answer, "refresh_token").context(
            "the provider gave no refresh token; `oauth.scopes` may need \"offline_access\"",
        )?;
        self.keep(refresh_token).await?;
        SIGNED_IN.notify_waiters();
        Ok(())
    }
}

fn token<'a>(answer: &'a Value, key: &str) -> Option<&'a str> {
    answer[key].as_str().filter(|token| !token.is_empty())
}

fn store_fault(error: anyhow::Error) -> Fault {
    Fault::Passing(format!("cannot keep the refresh token: {error:#}"))
}
