//! Tokens: a fixed one, or an App's, each good for one repository and one hour.

use std::collections::HashMap;

use anyhow::{Context, anyhow};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use jiff::{SignedDuration, Timestamp};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Mutex;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;

use super::{GitHub, GitHubError, RepositoryName, Result};

/// Long enough for the slowest use of a token, a fetch.
const RENEW_BEFORE: SignedDuration = SignedDuration::from_mins(10);

/// The longest that GitHub accepts.
const JWT_LIFE: SignedDuration = SignedDuration::from_mins(10);

pub enum Credentials {
    Token(String),
    App(App),
}

pub struct App {
    id: String,
    key: RsaKeyPair,
    grants: Mutex<HashMap<RepositoryName, Grant>>,
}

#[derive(Deserialize)]
struct Grant {
    token: String,
    expires_at: Timestamp,
}

impl App {
    pub fn new(id: String, pem: &str) -> anyhow::Result<Self> {
        // In an environment file, a key's line ends are written as `\n`.
        let key = PrivateKeyDer::from_pem_slice(pem.replace("\\n", "\n").as_bytes())
            .ok()
            .context("expected the content of the .pem file that GitHub generated")?;
        let key = match key {
            PrivateKeyDer::Pkcs1(_) => RsaKeyPair::from_der(key.secret_der()),
            _ => RsaKeyPair::from_pkcs8(key.secret_der()),
        };
        Ok(Self {
            id,
            key: key.map_err(|why| anyhow!("this is not a usable RSA key ({why})"))?,
            grants: Mutex::default(),
        })
    }

    /// GitHub accepts ten minutes at most; a minute at each end allows for a clock that is off.
    fn jwt(&self, now: Timestamp) -> Result<String> {
        let now = now.as_second();
        let parts = [
            json!({ "alg": "RS256", "typ": "JWT" }),
            json!({ "iat": now - 60, "exp": now + 540, "iss": self.id }),
        ];
        let signed = parts
            .map(|part| URL_SAFE_NO_PAD.encode(part.to_string()))
            .join(".");
        let mut signature = vec![0; self.key.public_modulus_len()];
        let random = SystemRandom::new();
        self.key
            .sign(
                &RSA_PKCS1_SHA256,
                &random,
                signed.as_bytes(),
                &mut signature,
            )
            .map_err(|_| GitHubError::failed("cannot sign with the App's private key"))?;
        Ok(format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature)))
    }
}

/// The token as git sends it, after `Authorization: Basic`.
pub fn git_login(token: &str) -> String {
    STANDARD.encode(format!("x-access-token:{token}"))
}

impl GitHub {
    pub(super) fn own_token(&self) -> Result<String> {
        match &self.settings().credentials {
            Credentials::Token(token) => Ok(token.clone()),
            Credentials::App(app) => {
                let now = self.environment().clock.now();
                let jwt = app.jwt(now)?;
                self.environment()
                    .secrets
                    .add_token(&jwt, now + JWT_LIFE, now);
                Ok(jwt)
            }
        }
    }

    pub(super) async fn token_for(&self, repository: &RepositoryName) -> Result<String> {
        let Credentials::App(app) = &self.settings().credentials else {
            return self.own_token();
        };
        let mut grants = app.grants.lock().await;
        let now = self.environment().clock.now();
        grants.retain(|_, grant| now.duration_until(grant.expires_at) > RENEW_BEFORE);
        if let Some(grant) = grants.get(repository) {
            return Ok(grant.token.clone());
        }
        let grant = self.new_grant(repository).await?;
        let token = grant.token.clone();
        let secrets = &self.environment().secrets;
        secrets.add_token(&token, grant.expires_at, now);
        secrets.add_token(&git_login(&token), grant.expires_at, now);
        grants.insert(repository.clone(), grant);
        Ok(token)
    }

    /// Drops a token that GitHub refused, and says whether another can be had.
    pub(super) async fn forget_token(&self, repository: &RepositoryName) -> bool {
        match &self.settings().credentials {
            Credentials::Token(_) => false,
            Credentials::App(app) => {
                app.grants.lock().await.remove(repository);
                true
            }
        }
    }

    /// The installation is looked up rather than taken from the event: it changes when an App is
    /// installed anew, and a stored event would keep the old one.
    async fn new_grant(&self, repository: &RepositoryName) -> Result<Grant> {
        #[derive(Deserialize)]
        struct Installation {
            id: u64,
        }

        let lookup = self.at(&format!("repos/{repository}/installation"));
        let installation: Installation = match lookup.as_self(Method::GET, None).await {
            Err(error) if error.is(StatusCode::NOT_FOUND) => Err(GitHubError::Failed(format!(
                "the GitHub App is not installed on {repository}"
            ))),
            found => found,
        }?;
        let path = format!("app/installations/{}/access_tokens", installation.id);
        let scope = json!({ "repositories": [repository.without_owner()] });
        self.at(&path).as_self(Method::POST, Some(&scope)).await
    }
}
