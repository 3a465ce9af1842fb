//! What every part of a running daemon shares.

mod agent;
pub mod data_dir;
mod parts;
mod vault;

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use anyhow::Context;
use jiff::Timestamp;
use nightdesk_core::id::{Ids, RunId};
use nightdesk_core::keys;
use nightdesk_core::secrets::Secrets;
use nightdesk_core::store::{Commit, Op, RunRow, StoreError};
use nightdesk_host::clock::Clock;
use nightdesk_host::environment::Environment;
use nightdesk_host::store::Store;
use nightdesk_store::Location;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use self::vault::StoreVault;
use crate::config::Config;
use crate::intake::Pulses;
use crate::telemetry::Telemetry;
use crate::worker::Outages;

pub use agent::Agent;
pub use parts::{Need, Parts};

pub struct Desk {
    pub store: Arc<dyn Store>,
    pub environment: Environment,
    pub ids: Ids,
    pub started: Timestamp,
    pub outages: Outages,
    pub pulses: Pulses,
    pub telemetry: Telemetry,
    /// Why the store is failing, while it is.
    pub store_trouble: watch::Sender<Option<String>>,
    /// Set once a daemon listens.
    pub addresses: OnceLock<Addresses>,
    parts: RwLock<Arc<Parts>>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Addresses {
    pub listen: SocketAddr,
    pub admin: Option<SocketAddr>,
}

/// Secrets could not be read, or the parts could not be made from the config.
#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
pub struct SetupError(pub anyhow::Error);

impl Desk {
    /// Opens the store that the config names.
    pub async fn open(
        config: Config,
        need: Need<'_>,
        secrets: Secrets,
        clock: Arc<dyn Clock>,
    ) -> anyhow::Result<Arc<Self>> {
        let environment = environment(&config, secrets, clock)?;
        let location = location(&config, &environment)?;
        data_dir::prepare(&config)?;
        let store = nightdesk_store::open(&location, environment.clock.clone()).await?;
        data_dir::mark_upgraded(&environment.data_dir)?;
        Ok(Self::on(
            store,
            config,
            need,
            environment,
            Ids::seeded(fastrand::u64(..)),
        )?)
    }

    pub fn on(
        store: Arc<dyn Store>,
        config: Config,
        need: Need,
        mut environment: Environment,
        ids: Ids,
    ) -> Result<Arc<Self>, SetupError> {
        environment.vault = Arc::new(StoreVault::on(store.clone()));
        let parts = Parts::connect(config, need, &environment, &store)?;
        Ok(Arc::new(Self {
            started: environment.clock.now(),
            store,
            environment,
            ids,
            outages: Outages::default(),
            pulses: Pulses::default(),
            telemetry: Telemetry::default(),
            store_trouble: watch::Sender::new(None),
            addresses: OnceLock::new(),
            parts: RwLock::new(Arc::new(parts)),
        }))
    }

    /// As of the latest reload.
    pub fn parts(&self) -> Arc<Parts> {
        self.parts
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    pub fn replace_parts(&self, parts: Arc<Parts>) {
        *self.parts.write().unwrap_or_else(PoisonError::into_inner) = parts;
    }

    pub fn now(&self) -> Timestamp {
        self.environment.clock.now()
    }

    pub fn new_id(&self) -> RunId {
        self.ids.next(self.now())
    }

    /// Of a run that must exist.
    pub async fn row(&self, id: RunId) -> Result<RunRow, StoreError> {
        self.store.run(id).await?.ok_or(StoreError::NoSuchRun(id))
    }

    pub async fn commit(&self, ops: impl Into<Vec<Op>>) -> Result<(), StoreError> {
        self.write(Commit::of(ops)).await
    }

    pub async fn write(&self, commit: Commit) -> Result<(), StoreError> {
        let outcome = self.store.commit(commit).await;
        self.note_store(outcome.as_ref().err());
        outcome
    }

    /// Keeps `store_trouble` up to date, after a write that worked or any call that failed.
    pub fn note_store(&self, error: Option<&StoreError>) {
        let now = match error {
            Some(StoreError::Failing(why)) => Some(why.clone()),
            Some(_) => return,
            None => None,
        };
        self.store_trouble.send_if_modified(|before| {
            std::mem::replace(before, now).is_some() != before.is_some()
        });
    }

    /// A secret that is made on first use, and is the same on every node.
    pub async fn own_secret(&self, name: &str) -> Result<String, StoreError> {
        let key = keys::vault(name);
        loop {
            if let Some(secret) = self.store.document::<String>(&key).await? {
                self.environment.secrets.add(&secret);
                return Ok(secret);
            }
            match self
                .commit(Op::insert(key.clone(), &fresh_secret()?, None))
                .await
            {
                Ok(()) | Err(StoreError::Conflict(_)) => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// Sleeps until `time`, but no more than a minute, as the wall clock may be set meanwhile.
    pub async fn doze(&self, time: Option<Timestamp>) {
        let most = std::time::Duration::from_mins(1);
        let left = |time: Timestamp| {
            time.duration_since(self.now())
                .try_into()
                .unwrap_or_default()
        };
        tokio::time::sleep(time.map_or(most, left).min(most)).await;
    }
}

/// 256 random bits, in hex.
pub fn fresh_secret() -> Result<String, StoreError> {
    let mut bytes = [0; 32];
    aws_lc_rs::rand::fill(&mut bytes)
        .map_err(|_| StoreError::Failing("the system gave no random bytes".to_owned()))?;
    Ok(hex::encode(bytes))
}

pub fn location(config: &Config, environment: &Environment) -> Result<Location, SetupError> {
    Ok(match &config.daemon.database {
        Some(url) => Location::Database(
            environment
                .secret(url)
                .context("daemon.database")
                .map_err(SetupError)?,
        ),
        None => Location::Folder(store_folder(&environment.data_dir)),
    })
}

/// Where the store is, unless it is a database.
pub fn store_folder(data_dir: &Path) -> PathBuf {
    data_dir.join("store")
}

/// A site with no store behind it yet.
pub fn environment(
    config: &Config,
    secrets: Secrets,
    clock: Arc<dyn Clock>,
) -> anyhow::Result<Environment> {
    Ok(Environment {
        dir: config.dir().to_owned(),
        data_dir: config.data_dir(),
        secrets,
        commands: Arc::default(),
        clock,
        http: nightdesk_host::http::client()
            .build()
            .context("cannot set up TLS")?,
        vault: Arc::new(StoreVault::default()),
    })
}
