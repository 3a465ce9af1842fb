//! The wiring: a store, the engine on top of it, and the edges that the config names.

mod agent;
pub mod data_dir;
mod lazy_model;
pub mod triggers;
mod vault;
mod wiring;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, RwLock};

use anyhow::Context;
use jiff::Timestamp;
use nightdesk_config::Config;
use nightdesk_core::id::{Ids, RunId};
use nightdesk_core::job::{FileTask, Folder, Root};
use nightdesk_core::outbox::RunView;
use nightdesk_core::outbox::alerts::Alert;
use nightdesk_core::people;
use nightdesk_core::secrets::Secrets;
use nightdesk_core::store::{RunRow, StoreError};
use nightdesk_engine::intake::TriggerIntake;
use nightdesk_engine::outbox::Sender;
use nightdesk_engine::worker::{WorkerPool, Workplace};
use nightdesk_engine::{Components, Decider, Reloads};
use nightdesk_host::clock::Clock;
use nightdesk_host::environment::Environment;
use nightdesk_host::store::Store;
use nightdesk_store::Location;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use self::vault::StoreVault;
use crate::meters::Telemetry;
use crate::upgrade;

pub use wiring::{Need, SetupError, Wiring};

/// What the daemon, the API and the commands that work without a daemon have in hand. The engine's
/// parts are made from it, and never see it.
pub struct App {
    pub store: Arc<dyn Store>,
    pub decider: Arc<Decider>,
    pub environment: Environment,
    pub workplace: Workplace,
    pub telemetry: Arc<Telemetry>,
    pub started: Timestamp,
    /// Tells this process from the others that share the store.
    pub node: RunId,
    /// Set once a daemon listens.
    pub addresses: OnceLock<Addresses>,
    wiring: RwLock<Arc<Wiring>>,
    components: watch::Sender<Arc<Components>>,
    intakes: Mutex<HashMap<String, Arc<TriggerIntake>>>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Addresses {
    pub listen: SocketAddr,
    pub admin: Option<SocketAddr>,
}

impl App {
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
        upgrade::run(&*store)
            .await
            .context("cannot bring the store up to date")?;
        data_dir::mark_upgraded(&environment.data_dir)?;
        Ok(Self::on(store, config, need, environment)?)
    }

    pub fn on(
        store: Arc<dyn Store>,
        config: Config,
        need: Need,
        mut environment: Environment,
    ) -> Result<Arc<Self>, SetupError> {
        environment.vault = Arc::new(StoreVault::on(store.clone()));
        let wiring = Wiring::connect(config, need, &environment, &store)?;
        let ids = Ids::seeded(fastrand::u64(..));
        let decider = Arc::new(Decider::new(
            store.clone(),
            environment.clock.clone(),
            environment.secrets.clone(),
            ids,
        ));
        let (components, telemetry) = (
            watch::Sender::new(Arc::new(wiring.components.clone())),
            Arc::<Telemetry>::default(),
        );
        let observer = telemetry.clone();
        let workplace = Workplace {
            decider: decider.clone(),
            reloads: Reloads(components.subscribe()),
            models: Arc::default(),
            observer: Arc::new(move |row, entry| observer.observe(row, entry)),
            config_dir: environment.dir.clone(),
        };
        Ok(Arc::new(Self {
            started: environment.clock.now(),
            node: decider.env().new_id(),
            addresses: OnceLock::new(),
            wiring: RwLock::new(Arc::new(wiring)),
            intakes: Mutex::default(),
            store,
            decider,
            environment,
            workplace,
            telemetry,
            components,
        }))
    }

    /// As of the latest reload.
    pub fn wiring(&self) -> Arc<Wiring> {
        self.wiring
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    pub fn rewire(&self, wiring: Wiring) {
        self.components
            .send_replace(Arc::new(wiring.components.clone()));
        *self.wiring.write().unwrap_or_else(PoisonError::into_inner) = Arc::new(wiring);
    }

    pub fn intake(&self, trigger: &str) -> Arc<TriggerIntake> {
        let mut intakes = self.intakes.lock().unwrap_or_else(PoisonError::into_inner);
        let new = || {
            Arc::new(TriggerIntake::new(
                trigger,
                self.decider.clone(),
                self.workplace.reloads.clone(),
            ))
        };
        intakes
            .entry(trigger.to_owned())
            .or_insert_with(new)
            .clone()
    }

    pub fn workers(&self, stop: CancellationToken) -> WorkerPool {
        WorkerPool::new(self.workplace.clone(), stop)
    }

    pub fn sender(&self) -> Sender {
        Sender {
            decider: self.decider.clone(),
            reloads: self.workplace.reloads.clone(),
        }
    }

    pub fn now(&self) -> Timestamp {
        self.environment.clock.now()
    }

    /// Of a run that must exist.
    pub async fn row(&self, id: RunId) -> Result<RunRow, StoreError> {
        self.store.run(id).await?.ok_or(StoreError::NoSuchRun(id))
    }

    /// Reads only the last record of the journal, unless the run has ended before a child.
    pub async fn view(&self, row: &RunRow) -> Result<RunView, StoreError> {
        if !row.status.has_ended() {
            return Ok(RunView::of(row, None));
        }
        let last = self
            .store
            .journal(row.id, row.records.saturating_sub(1))
            .await?;
        self.decider
            .read(|facts, _| RunView::with_children(row, last.first(), facts))
            .await
    }

    /// Whether the store was restored, and has not been resumed since.
    pub async fn is_held(&self) -> Result<bool, StoreError> {
        self.decider.read(|facts, _| people::is_held(facts)).await
    }

    /// Takes what ended runs have left of their own files out of them.
    pub async fn tidy_lasting_workspaces(&self) -> anyhow::Result<()> {
        let components = &self.wiring().components;
        let agents = components.policy.agents.values();
        for lasting in agents.filter_map(|agent| agent.workspace.as_ref()) {
            let folder = Folder {
                root: Root::Lasting(lasting.path.clone()),
                reach: Vec::new(),
            };
            components.files.perform(&folder, &FileTask::Tidy).await?;
        }
        Ok(())
    }

    pub async fn raise(&self, alert: Alert) -> Result<(), StoreError> {
        self.decider.write([alert.raise(&self.decider.env())]).await
    }
}

pub fn location(config: &Config, environment: &Environment) -> Result<Location, SetupError> {
    Ok(match &config.daemon.database {
        Some(url) => Location::Database(
            environment
                .secret(url)
                .context("daemon.database")
                .map_err(SetupError)?,
        ),
        None => Location::Folder(data_dir::store_folder(&environment.data_dir)),
    })
}

/// With no store behind it yet.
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
