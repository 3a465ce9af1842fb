//! Runs an agent through the real loop, on a store and in a folder that are thrown away.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use jiff::{SignedDuration, Timestamp};
use nightdesk_config::Config;
use nightdesk_core::corrections::Correction;
use nightdesk_core::corrections::examples::Marked;
use nightdesk_core::id::RunId;
use nightdesk_core::model::{ModelError, Reply};
use nightdesk_core::policy::Hooks;
use nightdesk_core::secrets::Secrets;
use nightdesk_core::store::Op;
use nightdesk_forges::ForgeTables;
use nightdesk_host::clock::{Clock, SystemClock};
use nightdesk_host::environment::Environment;
use nightdesk_host::model::{Model, Request};
use nightdesk_host::private::private_temp_dir;
use nightdesk_host::setting::Setting;
use nightdesk_store::Location;
use serde::Deserialize;
use serde_json::json;
use tempfile::TempDir;
use tokio_util::sync::CancellationToken;

use super::Ablation;
use super::ablation::Ablated;
use super::trace::Trace;
use crate::app::{self, App, Need, Wiring};

const POLL: Duration = Duration::from_millis(10);
/// With the waits between them, these take a quarter of a minute.
const FAILURES_IN_A_ROW: u32 = 5;

/// A config under test.
pub struct Bench {
    /// As it is written.
    pub config: Config,
    /// The store's, each with the correction that it was made from.
    pub examples: Vec<(Correction, Marked)>,
    environment: Environment,
    /// Trials share them, so that a model's `concurrency` holds.
    models: std::sync::Mutex<BTreeMap<String, Arc<dyn Model>>>,
}

/// Where one run takes place.
pub(super) struct Stage {
    pub app: Arc<App>,
    /// Why a model is out of service. That says nothing about the agent, so it stops the eval.
    outage: Arc<OnceLock<String>>,
    _folder: TempDir,
}

impl Bench {
    pub fn new(config: Config, secrets: Secrets) -> Result<Self> {
        Ok(Self {
            environment: app::environment(&config, secrets, Arc::new(SystemClock))?,
            config,
            examples: Vec::new(),
            models: std::sync::Mutex::default(),
        })
    }

    /// The config without what reaches beyond the run, and so without the secrets for that.
    pub(super) fn harmless_config(&self) -> Result<Config> {
        let mut config = self.config.clone();
        let store = Setting::File {
            file: config.data_dir(),
        };
        // This keeps it among the paths that a sandbox must not read.
        config.references.push((Vec::new(), store));
        config.tools.clear();
        config.mcp.clear();
        // These only supply their tools' definitions.
        let table = json!({ "url": "http://forge.invalid", "token": "never-sent-to-a-forge" });
        config.forges = ForgeTables {
            github: Deserialize::deserialize(&table)?,
            gitea: Deserialize::deserialize(&table)?,
            gitlab: Deserialize::deserialize(&table)?,
        };
        config.search =
            serde_json::from_value(json!({ "type": "searxng", "url": "http://search.invalid" }))?;
        for model in config.models.values_mut() {
            model.fallback = None;
        }
        // A check would judge an empty folder, in place of the one that it was written for.
        for head in self.config.agents.keys() {
            let lasts = self.config.agents[head].permissions.workspace.is_some();
            if lasts || self.config.agents[head].permissions.repository.checks_out() {
                for name in self.config.team(head) {
                    config
                        .agents
                        .entry(name.to_owned())
                        .and_modify(|it| it.check.clear());
                }
            }
        }
        for permissions in config
            .agents
            .values_mut()
            .map(|agent| &mut agent.permissions)
        {
            (permissions.workspace, permissions.hooks) = (None, Hooks::default());
            (
                permissions.limits.tokens_per_day,
                permissions.limits.usd_per_day,
            ) = (u64::MAX >> 2, None);
        }
        Ok(config)
    }

    /// Its clock starts at `time`.
    pub(super) async fn stage(
        &self,
        mut config: Config,
        agent: &str,
        time: Option<Timestamp>,
        ablation: Option<Ablation>,
    ) -> Result<(Stage, Wiring)> {
        let folder = private_temp_dir("nightdesk-eval-").context("cannot make a folder")?;
        folder.path().clone_into(&mut config.daemon.data_dir);
        let shift = time.map(|time| time.duration_since(Timestamp::now()));
        let environment = Environment {
            data_dir: folder.path().to_owned(),
            clock: Arc::new(Shifted(shift.unwrap_or_default())),
            ..self.environment.clone()
        };
        let location = Location::Folder(app::data_dir::store_folder(folder.path()));
        let store = nightdesk_store::open(&location, environment.clock.clone()).await?;

        let app = App::on(store, config.clone(), Need::Nothing, environment)?;

        let mut wiring = Wiring::connect(config, Need::Agent(agent), &app.environment, &app.store)?;
        let outage = Arc::new(OnceLock::new());
        let mut shared = self.models.lock().unwrap_or_else(PoisonError::into_inner);
        for (name, connected) in &mut wiring.components.models {
            let mut model = shared
                .entry(name.clone())
                .or_insert(connected.clone())
                .clone();
            if let Some(ablation) = ablation {
                model = Arc::new(Ablated { model, ablation });
            }
            *connected = Arc::new(Watched {
                name: name.clone(),
                model,
                failures: AtomicU32::new(0),
                outage: outage.clone(),
            });
        }
        let stage = Stage {
            app,
            outage,
            _folder: folder,
        };
        Ok((stage, wiring))
    }
}

impl Stage {
    /// Commits the writes that start the run, and works until it and all that it starts have ended.
    pub async fn perform(self, wiring: Wiring, run: RunId, start: Vec<Op>) -> Result<Trace> {
        let app = &self.app;
        app.rewire(wiring);
        app.decider.write(start).await?;
        let end = async {
            while app.store.unfinished(None).await? > 0 {
                if let Some(outage) = self.outage.get() {
                    bail!("{outage}");
                }
                tokio::time::sleep(POLL).await;
            }
            Ok(Trace::read(&app.decider, run).await?)
        };
        let trace = tokio::select! {
            trace = end => trace,
            () = app.workers(CancellationToken::new()).work() => bail!("the workers stopped"),
        };
        app.store.close().await;
        trace
    }
}

struct Shifted(SignedDuration);

impl Clock for Shifted {
    fn now(&self) -> Timestamp {
        let now = Timestamp::now();
        now.checked_add(self.0).unwrap_or(now)
    }
}

/// A run would wait a day for its model. An eval does not.
struct Watched {
    name: String,
    model: Arc<dyn Model>,
    failures: AtomicU32,
    outage: Arc<OnceLock<String>>,
}

#[async_trait]
impl Model for Watched {
    async fn reply(&self, request: &Request<'_>) -> Result<Reply, ModelError> {
        let reply = self.model.reply(request).await;
        match &reply {
            Ok(_) | Err(ModelError::TooLong(_) | ModelError::Rejected(_)) => {
                self.failures.store(0, Ordering::Relaxed);
            }
            Err(error) => {
                let failures = 1 + self.failures.fetch_add(1, Ordering::Relaxed);
                if failures >= FAILURES_IN_A_ROW || matches!(error, ModelError::Account(_)) {
                    let why = || format!("the model `{}` cannot be used: {error}", self.name);
                    self.outage.get_or_init(why);
                }
            }
        }
        reply
    }

    async fn probe(&self) -> anyhow::Result<()> {
        self.model.probe().await
    }
}
