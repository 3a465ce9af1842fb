//! An App's tokens, each good for one repository and one hour.

use std::collections::HashMap;

use anyhow::{Context, anyhow};
use async_trait::async_trait;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::{SignedDuration, Timestamp};
use nightdesk_core::forge::ForgeKind;
use nightdesk_host::environment::Environment;
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Mutex;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::pki_types::pem::PemObject;

use crate::error::{ForgeError, Result};
use crate::repository_name::RepositoryName;
use crate::rest::{Credentials, Rest, git_login};

/// Long enough for the slowest use of a token, a fetch.
const RENEW_BEFORE: SignedDuration = SignedDuration::from_mins(10);

/// The longest that GitHub accepts.
const JWT_LIFE: SignedDuration = SignedDuration::from_mins(10);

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
            .map_err(|_| ForgeError::failed("cannot sign with the App's private key"))?;
        Ok(format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature)))
    }
}

#[async_trait]
impl Credentials for App {
    fn own_token(&self, environment: &Environment) -> Result<String> {
        let now = environment.clock.now();
        let jwt = self.jwt(now)?;
        environment.secrets.add_token(&jwt, now + JWT_LIFE, now);
        Ok(jwt)
    }

    async fn token_for(&self, rest: &Rest, repository: &RepositoryName) -> Result<String> {
        let mut grants = self.grants.lock().await;
        let now = rest.environment().clock.now();
        grants.retain(|_, grant| now.duration_until(grant.expires_at) > RENEW_BEFORE);
        if let Some(grant) = grants.get(repository) {
            return Ok(grant.token.clone());
        }
        let grant = new_grant(rest, repository).await?;
        let token = grant.token.clone();
        let secrets = &rest.environment().secrets;
        secrets.add_token(&token, grant.expires_at, now);
        secrets.add_token(&git_login(ForgeKind::GitHub, &token), grant.expires_at, now);
        grants.insert(repository.clone(), grant);
        Ok(token)
    }

    async fn forget_token(&self, repository: &RepositoryName) -> bool {
        self.grants.lock().await.remove(repository);
        true
    }

    fn has_quota_per_owner(&self) -> bool {
        true
    }
}

/// The installation is looked up rather than taken from the event: it changes when an App is
/// installed anew, and a stored event would keep the old one.
async fn new_grant(rest: &Rest, repository: &RepositoryName) -> Result<Grant> {
    #[derive(Deserialize)]
    struct Installation {
        id: u64,
    }

    let lookup = rest.at(&format!("repos/{repository}/installation"));
    let installation: Installation = match lookup.as_self(Method::GET, None).await {
        Err(error) if error.is(StatusCode::NOT_FOUND) => Err(ForgeError::Failed(format!(
            "the GitHub App is not installed on {repository}"
        ))),
        found => found,
    }?;
    let path = format!("app/installations/{}/access_tokens", installation.id);
    let scope = json!({ "repositories": [repository.without_owner()] });
    rest.at(&path).as_self(Method::POST, Some(&scope)).await
}
