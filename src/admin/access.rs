//! Who may use `admin`: whoever has the token, or a pass that was given out under it.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use aws_lc_rs::hmac;
use axum::Json;
use axum::http::StatusCode;
use nightdesk_core::keys;
use nightdesk_core::store::{Key, Op, StoreError};
use nightdesk_engine::links::fresh_secret;
use nightdesk_host::environment::Environment;
use url::Url;

use super::{Caller, Reply, Shared};
use crate::api_error::ApiError;
use crate::app::App;
use crate::config::DaemonConfig;

const SHORTEST_TOKEN: usize = 16;

pub fn configured_token(
    environment: &Environment,
    daemon: &DaemonConfig,
) -> Result<Option<String>> {
    let Some(setting) = &daemon.admin_token else {
        return Ok(None);
    };
    let token = environment.secret(setting).context("daemon.admin_token")?;
    ensure!(
        token.len() >= SHORTEST_TOKEN,
        "daemon.admin_token: it needs {SHORTEST_TOKEN} characters or more; `openssl rand -hex 32` makes a good one"
    );
    Ok(Some(token))
}

pub fn configured_url(environment: &Environment, daemon: &DaemonConfig) -> Result<Option<Url>> {
    let Some(setting) = &daemon.admin_url else {
        return Ok(None);
    };
    let url = environment.url(setting).context("daemon.admin_url")?;
    ensure!(
        url.path() == "/",
        "daemon.admin_url: the dashboard needs a host or port of its own, and cannot be under a path"
    );
    Ok(Some(url))
}

/// The token to use while the config names none.
pub async fn own_token(app: &App) -> Result<String, StoreError> {
    nightdesk_engine::links::own_secret(&app.decider, "admin token").await
}

#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Pass {
    /// The code in a login link. It works once.
    Link,
    /// A browser's cookie.
    Session,
}

impl Pass {
    pub fn lifetime(self) -> Duration {
        match self {
            Self::Link => Duration::from_mins(10),
            Self::Session => Duration::from_hours(7 * 24),
        }
    }
}

/// Passes are stored under their MAC, so a new token ends them all.
pub struct Keyring<'a> {
    app: &'a App,
    token: String,
}

impl<'a> Keyring<'a> {
    pub fn new(app: &'a App, own_token: &str) -> Result<Self> {
        let configured = configured_token(&app.environment, &app.wiring().config.daemon)?;
        let token = configured.unwrap_or_else(|| own_token.to_owned());
        Ok(Self { app, token })
    }

    pub fn is_token(&self, offered: &str) -> bool {
        let right = hmac::sign(&self.mac_key(), self.token.as_bytes());
        hmac::verify(&self.mac_key(), offered.trim().as_bytes(), right.as_ref()).is_ok()
    }

    pub async fn issue(&self, pass: Pass, holder: &str) -> Result<String, StoreError> {
        let (code, expires) = (fresh_secret()?, self.app.now() + pass.lifetime());
        let put = Op::put(self.key(pass, &code), &holder, Some(expires));
        self.app.decider.write([put]).await.map(|()| code)
    }

    pub async fn holder(&self, pass: Pass, code: &str) -> Result<Option<String>, StoreError> {
        self.app.store.document(&self.key(pass, code)).await
    }

    /// Ends the pass. Of two who bring it at once, only one gets its holder.
    pub async fn withdraw(&self, pass: Pass, code: &str) -> Result<Option<String>, StoreError> {
        let key = self.key(pass, code);
        let Some(stored) = self.app.store.raw_document(&key).await? else {
            return Ok(None);
        };
        let (holder, delete) = (stored.parse()?, Op::Delete(key.clone()));
        let value = Some(stored);
        match self
            .app
            .decider
            .write([Op::Expect { key, value }, delete])
            .await
        {
            Err(StoreError::Conflict(_)) => Ok(None),
            committed => committed.map(|()| Some(holder)),
        }
    }

    fn key(&self, pass: Pass, code: &str) -> Key {
        let mac = hmac::sign(&self.mac_key(), code.as_bytes());
        keys::pass(pass, &hex::encode(mac))
    }

    fn mac_key(&self) -> hmac::Key {
        hmac::Key::new(hmac::HMAC_SHA256, self.token.as_bytes())
    }
}

pub(super) async fn show_token(app: Shared) -> Reply<String> {
    Ok(Json(Keyring::new(&app, &own_token(&app).await?)?.token))
}

pub(super) async fn login_link(app: Shared, Caller(by): Caller) -> Reply<String> {
    let wiring = app.wiring();
    let address = match (wiring.config.daemon.admin, app.addresses.get()) {
        (None, _) => Err(ApiError::usage(
            r#"the dashboard is off; add `admin = "127.0.0.1:8081"` under [daemon], and restart"#,
        )),
        (_, addresses) => addresses.and_then(|it| it.admin).ok_or_else(|| {
            let why = "no daemon is running; start it with `nightdesk serve`";
            ApiError::new(StatusCode::SERVICE_UNAVAILABLE, why)
        }),
    }?;
    let base = match configured_url(&app.environment, &wiring.config.daemon)? {
        Some(url) => url.origin().ascii_serialization(),
        None if address.ip().is_unspecified() => {
            let local = SocketAddr::from((Ipv4Addr::LOCALHOST, address.port()));
            format!("http://{local}")
        }
        None => format!("http://{address}"),
    };
    let holder = format!("dashboard:{}", by.trim_start_matches("cli:"));
    let keyring = Keyring::new(&app, &own_token(&app).await?)?;
    let code = keyring.issue(Pass::Link, &holder).await?;
    Ok(Json(format!("{base}/login?code={code}")))
}
