//! Access tokens for XOAUTH2, from a refresh token that the provider may replace at any refresh.

use std::time::Duration;

use jiff::Timestamp;
use nightdesk_core::text::excerpt;
use nightdesk_host::environment::Environment;
use nightdesk_host::setting::Setting;
use reqwest::StatusCode;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::Mutex;
use url::Url;

use super::{Fault, fingerprint};

/// A token is given up this many seconds before it ends.
const MARGIN: u64 = 60;
const MASKED_FOR: Duration = Duration::from_hours(7 * 24);
const LONGEST_LIFE: u64 = 3600;

/// A mailbox and a channel may share a refresh token, and only one at a time may replace it.
static REFRESHING: Mutex<()> = Mutex::const_new(());

/// An OAuth 2 client and the refresh token that a person granted it.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[schemars(rename = "MailOAuth")]
pub struct OAuthConfig {
    /// The provider's token endpoint.
    pub token_url: Setting,
    /// The client's id.
    pub client_id: Setting,
    /// The client's secret, if it has one.
    pub client_secret: Option<Setting>,
    /// The first refresh token; the store keeps those that replace it.
    pub refresh_token: Setting,
}

impl OAuthConfig {
    pub(super) fn connect(
        &self,
        timeout: Duration,
        environment: &Environment,
    ) -> anyhow::Result<OAuth> {
        let mut client = vec![("client_id", environment.text(&self.client_id)?)];
        if let Some(secret) = &self.client_secret {
            client.push(("client_secret", environment.secret(secret)?));
        }
        Ok(OAuth {
            url: environment.url(&self.token_url)?,
            client,
            granted: environment.secret(&self.refresh_token)?,
            timeout,
            environment: environment.clone(),
            current: Mutex::default(),
        })
    }
}

pub struct OAuth {
    url: Url,
    client: Vec<(&'static str, String)>,
    granted: String,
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
        // Named after the configured token, so that configuring another one starts afresh.
        let name = format!("oauth:{}", fingerprint(&[self.granted.as_bytes()]));
        let vault = &self.environment.vault;
        let unkept = |error| Fault::Passing(format!("cannot keep the refresh token: {error:#}"));
        let stored = vault.load(&name).await.map_err(unkept)?;
        let refresh_token = stored.as_deref().unwrap_or(&self.granted);
        // Each renewal masks the tokens in use anew, so the list does not grow with the months.
        let now = self.environment.clock.now();
        self.environment
            .secrets
            .add_token(refresh_token, now + MASKED_FOR, now);

        let answer = self.exchange(refresh_token).await?;
        for token in ["access_token", "refresh_token"].map(|key| answer[key].as_str()) {
            self.environment
                .secrets
                .add_token(token.unwrap_or_default(), now + MASKED_FOR, now);
        }
        let replacement = answer["refresh_token"].as_str();
        if let Some(new) = replacement.filter(|new| !new.is_empty() && *new != refresh_token) {
            vault.save(&name, new).await.map_err(unkept)?;
        }
        let token = answer["access_token"].as_str().ok_or_else(|| {
            Fault::Passing("the token endpoint's answer has no `access_token`".to_owned())
        })?;
        let life = answer["expires_in"].as_u64().unwrap_or(0).min(LONGEST_LIFE);
        let until = self.environment.clock.now() + Duration::from_secs(life.saturating_sub(MARGIN));
        *self.current.lock().await = Some((token.to_owned(), until));
        Ok(token.to_owned())
    }

    async fn exchange(&self, refresh_token: &str) -> Result<Value, Fault> {
        let mut form = self.client.clone();
        form.push(("grant_type", "refresh_token".to_owned()));
        form.push(("refresh_token", refresh_token.to_owned()));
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
        let answer: Value = response.json().await.unwrap_or_default();
        if status.is_success() {
            return Ok(answer);
        }
        let said = ["error", "error_description"].map(|key| answer[key].as_str().unwrap_or(""));
        let said = excerpt(&said.join(" ").replace(refresh_token, "[secret]"), 300);
        let reason = format!("the token endpoint answered {status}: {said}");
        Err(match status {
            StatusCode::BAD_REQUEST | StatusCode::UNAUTHORIZED => Fault::Lasting(format!(
                "{reason}; check the client, or sign in again and set a new `refresh_token`"
            )),
            _ => Fault::Passing(reason),
        })
    }
}
