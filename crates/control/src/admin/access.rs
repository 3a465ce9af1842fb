//! Who may use `admin`: whoever has the daemon's token or a person's, or a pass that was given out under one.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use aws_lc_rs::hmac;
use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use nightdesk_config::DaemonConfig;
use nightdesk_core::keys;
use nightdesk_core::people::{self, Enrolment, People, Person};
use nightdesk_core::store::{Key, Op, StoreError};
use nightdesk_engine::links::fresh_secret;
use nightdesk_host::environment::Environment;
use serde::{Deserialize, Serialize};
use url::Url;

use super::{Access, Caller, Reply, Shared};
use crate::api_error::ApiError;
use crate::app::App;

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

/// Ends the access of those who are no longer listed, on every node and for good.
pub async fn enrol(app: &App, people: &People) -> Result<()> {
    let fresh = fresh_secret()?;
    let enrolled = app
        .decider
        .transact(|facts, _| people::enrol(people, &fresh, facts));
    enrolled
        .await
        .context("cannot store who is listed under `people`")
}

/// Whose a token or a pass is.
#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Holder {
    /// Someone with the daemon's own token, under their name for the journal.
    Owner(String),
    Person {
        name: String,
        salt: String,
    },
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

/// Passes are stored under their MAC, and people's tokens are MACs, so a new token of the daemon's ends them all.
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

    /// `owner` is the journal's name for whoever has the daemon's own token, which needs no store.
    pub async fn token_holder(
        &self,
        offered: &str,
        owner: &str,
    ) -> Result<Option<Holder>, StoreError> {
        let is_right = |holder: &Holder| {
            let right = hmac::sign(&self.mac_key(), self.token_of(holder).as_bytes());
            hmac::verify(&self.mac_key(), offered.trim().as_bytes(), right.as_ref()).is_ok()
        };
        let owner = Holder::Owner(owner.to_owned());
        if is_right(&owner) {
            return Ok(Some(owner));
        }
        let (name, _) = offered.trim().split_once('.').unwrap_or_default();
        let listed = self.listed(name).await?;
        let holder = listed.map(|(Person { name, .. }, salt)| Holder::Person { name, salt });
        Ok(holder.filter(is_right))
    }

    fn token_of(&self, holder: &Holder) -> String {
        match holder {
            Holder::Owner(_) => self.token.clone(),
            Holder::Person { name, salt } => {
                let mac = hmac::sign(&self.mac_key(), format!("person {name} {salt}").as_bytes());
                format!("{name}.{}", hex::encode(mac))
            }
        }
    }

    /// Their name and rights under the config in force, unless they have been removed since.
    pub async fn admit(&self, holder: &Holder) -> Result<Option<(Caller, Access)>, StoreError> {
        Ok(match holder {
            Holder::Owner(name) => Some((Caller(name.clone()), Access::ALL)),
            Holder::Person { name, salt } => (self.listed(name).await?)
                .filter(|(_, current)| current == salt)
                .map(|(person, _)| (Caller(person.name), Access(person.rights))),
        })
    }

    /// With the salt of their enrolment.
    async fn listed(&self, name: &str) -> Result<Option<(Person, String)>, StoreError> {
        let policy = self.app.wiring().components.policy.clone();
        let Some(person) = policy.people.named(name) else {
            return Ok(None);
        };
        let enrolment: Option<Enrolment> = self.app.store.document(&keys::person(name)).await?;
        Ok(enrolment.map(|it| (person.clone(), it.salt)))
    }

    pub async fn issue(&self, pass: Pass, holder: &Holder) -> Result<String, StoreError> {
        let (code, expires) = (fresh_secret()?, self.app.now() + pass.lifetime());
        let put = Op::put(self.key(pass, &code), holder, Some(expires));
        self.app.decider.write([put]).await.map(|()| code)
    }

    pub async fn holder(&self, pass: Pass, code: &str) -> Result<Option<Holder>, StoreError> {
        self.app.store.document(&self.key(pass, code)).await
    }

    /// Ends the pass. Of two who bring it at once, only one gets its holder.
    pub async fn withdraw(&self, pass: Pass, code: &str) -> Result<Option<Holder>, StoreError> {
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

pub(super) async fn show_token_of(app: Shared, Path(name): Path<String>) -> Reply<String> {
    let keyring = Keyring::new(&app, &own_token(&app).await?)?;
    Ok(Json(keyring.token_of(&person(&app, name).await?)))
}

pub(super) async fn login_link(app: Shared, Caller(by): Caller) -> Reply<String> {
    let name = format!("dashboard:{}", by.trim_start_matches("cli:"));
    link_for(&app, &Holder::Owner(name)).await
}

pub(super) async fn login_link_of(app: Shared, Path(name): Path<String>) -> Reply<String> {
    link_for(&app, &person(&app, name).await?).await
}

async fn person(app: &App, name: String) -> Result<Holder, ApiError> {
    let (wiring, fresh) = (app.wiring(), fresh_secret()?);
    let unknown = || ApiError::unknown("person", &name, wiring.config.people.keys());
    let person = (wiring.components.policy.people.named(&name)).ok_or_else(unknown)?;
    let salt = app
        .decider
        .transact(|facts, _| people::salt_of(person, &fresh, facts))
        .await?;
    Ok(Holder::Person { name, salt })
}

async fn link_for(app: &App, holder: &Holder) -> Reply<String> {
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
    let keyring = Keyring::new(app, &own_token(app).await?)?;
    let code = keyring.issue(Pass::Link, holder).await?;
    Ok(Json(format!("{base}/login?code={code}")))
}
