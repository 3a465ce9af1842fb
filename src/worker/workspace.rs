//! Where a run's files are, and who may have written them.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use bytes::Bytes;
use jiff::Timestamp;
use nightdesk_core::event::Outcome;
use nightdesk_core::id::RunId;
use nightdesk_core::keys;
use nightdesk_core::model::Media;
use nightdesk_core::run::{Allowance, Place, Record, own_file};
use nightdesk_core::store::{Key, Op, StoreError};
use nightdesk_core::tool::{Lifespan, Reader};
use nightdesk_core::usage::Usage;
use nightdesk_host::tool::{Budget, RunContext};
use nightdesk_host::workspace::Workspace;
use tokio::task::spawn_blocking;

use super::session::{Flow, Session};
use super::spending::ToolBudget;
use crate::config::{AgentConfig, Config};
use crate::desk::Desk;

/// The same on every node, and for all agents that name one folder.
pub fn taint_key(config: &Config, place: &Place) -> Key {
    let folder = folder(config, place);
    match place {
        Place::Run(owner) => keys::taint(owner),
        Place::Agent(_) => {
            let written = folder.strip_prefix(config.dir()).unwrap_or(&folder);
            keys::taint(written.components().collect::<PathBuf>().display())
        }
    }
}

fn run_folders(config: &Config) -> PathBuf {
    config.data_dir().join("workspaces")
}

/// The agents whose lasting workspaces hold some of this one's knowledge or skills.
fn authors<'a>(config: &'a Config, reader: &AgentConfig) -> impl Iterator<Item = Place> + use<'a> {
    let whole = |path: &PathBuf| config.dir().join(path);
    let read = Vec::from_iter(reader.permissions.recall.folders().map(whole));
    config.agents.iter().filter_map(move |(name, agent)| {
        let written = whole(agent.permissions.workspace.as_ref()?);
        let overlaps = |read: &PathBuf| read.starts_with(&written) || written.starts_with(read);
        read.iter()
            .any(overlaps)
            .then(|| Place::Agent(name.clone()))
    })
}

pub(super) fn folder(config: &Config, place: &Place) -> PathBuf {
    let workspaces = run_folders(config);
    match place {
        Place::Run(owner) => workspaces.join(owner.to_string()),
        Place::Agent(name) => {
            let lasting = config
                .agents
                .get(name)
                .and_then(|agent| agent.permissions.workspace.as_ref());
            lasting.map_or_else(|| workspaces.join(name), |path| config.dir().join(path))
        }
    }
}

impl Session {
    pub(super) fn place(&self) -> Place {
        match self
            .agent_config()
            .and_then(|agent| agent.permissions.workspace.as_ref())
        {
            Some(_) => Place::Agent(self.row.agent.clone()),
            None => self.state.lineage.workspace.clone(),
        }
    }

    pub(super) fn workspace(&self) -> Workspace {
        let place = self.place();
        let lifespan = match place {
            Place::Run(_) => Lifespan::PerRun,
            Place::Agent(_) => Lifespan::Lasting,
        };
        let own = [self.row.id, self.state.lineage.root];
        let runs = self.state.audience.runs.iter().copied().chain(own);
        Workspace::new(folder(&self.parts.config, &place), lifespan)
            .reaching(&run_folders(&self.parts.config), runs)
    }

    /// The run whose folder holds this one's own files.
    pub(super) fn home(&self) -> RunId {
        match self.place() {
            Place::Run(owner) => owner,
            Place::Agent(_) => self.row.id,
        }
    }

    pub(super) fn own_workspace(&self, run: RunId) -> Workspace {
        Workspace::new(
            folder(&self.parts.config, &Place::Run(run)),
            Lifespan::PerRun,
        )
    }

    pub(super) fn reader(&self) -> Reader {
        match self.state.is_workflow() {
            true => Reader::Workflow,
            false => Reader::Model {
                bytes: self.state.result_bytes(),
            },
        }
    }

    /// Tools get half of what is `left`, so that the run can still answer.
    pub(super) fn tool_budget(&self, left: Allowance) -> Arc<dyn Budget> {
        Arc::new(ToolBudget {
            desk: self.desk.clone(),
            agent: self.row.agent.clone(),
            payers: self.state.lineage.payers.clone(),
            allowance: left.shared_by(2),
            tally: self.tally.clone(),
        })
    }

    pub(super) fn record_spending(&mut self) {
        let usage = self.tally.take();
        if usage != Usage::default() {
            self.record(Record::Spent { usage });
        }
    }

    pub(super) fn context(&self) -> RunContext {
        RunContext {
            id: self.row.id,
            agent: self.row.agent.clone(),
            event: self.state.arrival.event.clone(),
            workspace: self.workspace(),
            untrusted: self.state.untrusted,
            audience: self.state.audience.clone(),
            reader: self.reader(),
            budget: self.tool_budget(self.state.allowance()),
        }
    }

    /// `None` for a run's own workspace: nobody else writes there whose distrust it does not inherit.
    fn shared_taint_key(&self) -> Option<Key> {
        let place = self.place();
        (place != Place::Run(self.row.id)).then(|| taint_key(&self.parts.config, &place))
    }

    pub(super) fn taint_workspace(&self) -> Option<Op> {
        let expires = matches!(self.place(), Place::Run(_))
            .then(|| self.desk.now() + self.parts.config.daemon.retention.0);
        Some(Op::put(self.shared_taint_key()?, &self.row.id, expires))
    }

    /// Whether an untrusted run has written where this one reads.
    pub(super) async fn is_workspace_tainted(&self) -> Result<bool, StoreError> {
        let config = &self.parts.config;
        let authors = self
            .agent_config()
            .into_iter()
            .flat_map(|own| authors(config, own));
        let authors = authors.map(|place| taint_key(config, &place));
        let keys = Vec::from_iter(authors.chain(self.shared_taint_key()));
        if self.state.untrusted || keys.is_empty() {
            return Ok(false);
        }
        Ok(self
            .desk
            .store
            .get(&keys)
            .await?
            .iter()
            .any(Option::is_some))
    }

    pub(super) async fn blob(&self, name: &str) -> Result<Option<Bytes>, StoreError> {
        match self.desk.store.blob(self.row.id, name).await? {
            None => self.desk.store.blob(self.state.lineage.root, name).await,
            found => Ok(found),
        }
    }

    /// In a lasting workspace or a checkout, a stranger's file must not replace one that is there.
    pub(super) fn path_of(&self, file: &Media) -> String {
        match self.workspace().lifespan {
            Lifespan::PerRun if !self.checks_out() => file.name.clone(),
            _ => own_file(self.state.lineage.root, &file.name),
        }
    }

    pub(super) fn checks_out(&self) -> bool {
        self.agent_config()
            .is_some_and(|agent| agent.permissions.repository.checks_out())
    }

    pub(super) async fn place_files(&self, files: &[Media]) -> Result<()> {
        for file in files {
            let content = self.blob(&file.blob).await?.unwrap_or_default();
            self.write_file(self.path_of(file), content).await?;
        }
        Ok(())
    }

    pub(super) async fn write_file(&self, path: String, content: Bytes) -> Result<()> {
        let workspace = self.workspace();
        blocking(move || {
            if path.starts_with(Workspace::OWN) {
                workspace.hide_from_git()?;
            }
            let written = workspace
                .write(&path, &content)
                .and_then(|()| workspace.link_own_files());
            written
                .map(drop)
                .with_context(|| format!("cannot write {path} to the workspace"))
        })
        .await
    }

    /// The inner error is a reason to fail the run.
    pub(super) async fn ready_workspace(&mut self) -> Flow<Result<()>> {
        if self.desk.store.is_shared() {
            let outcome = match self.place() {
                Place::Run(owner) => self.fetch_workspace(owner).await,
                Place::Agent(agent) => self.join_volume(&agent).await,
            };
            if let Err(error) = outcome {
                return error
                    .downcast::<StoreError>()
                    .map_or_else(|error| Ok(Err(error)), |error| Err(error.into()));
            }
        }
        if let Place::Agent(_) = self.place() {
            let (workspace, parent) = (self.workspace(), run_folders(&self.parts.config));
            if let Err(error) = blocking(move || Ok(workspace.tidy_own_files(&parent)?)).await {
                return Ok(Err(
                    error.context("cannot clear other runs' files out of the workspace")
                ));
            }
        }
        self.take_snapshot().await
    }

    /// A checkout can be gigabytes, so it stays only while a retry or a later run may want it.
    pub(super) async fn drop_checkout(&self, outcome: Outcome, is_continued: bool) {
        if self.checks_out()
            && outcome == Outcome::Done
            && !is_continued
            && self.row.parent.is_none()
            && matches!(self.place(), Place::Run(_))
        {
            let workspace = self.workspace();
            let _ = blocking(move || Ok(workspace.remove()?)).await;
        }
    }
}

/// Removes the folders of runs that began before `before` and are no longer stored.
pub async fn remove_pruned_workspaces(desk: &Arc<Desk>, before: Timestamp) -> Result<()> {
    let Ok(mut entries) = tokio::fs::read_dir(desk.environment.data_dir.join("workspaces")).await
    else {
        return Ok(());
    };
    while let Some(entry) = entries.next_entry().await? {
        let run = entry
            .file_name()
            .to_str()
            .and_then(|name| name.parse::<RunId>().ok());
        if let Some(run) = run.filter(|run| run.time() < before)
            && desk.store.run(run).await?.is_none()
            && desk
                .store
                .raw_document(&keys::kept_workspace(run))
                .await?
                .is_none()
        {
            let _ = tokio::fs::remove_file(entry.path().with_extension("version")).await;
            blocking(move || Ok(Workspace::new(entry.path(), Lifespan::PerRun).remove()?)).await?;
        }
    }
    let config = &desk.parts().config;
    for lasting in config
        .agents
        .values()
        .filter_map(|agent| agent.permissions.workspace.as_ref())
    {
        let (workspace, parent) = (
            Workspace::new(config.dir().join(lasting), Lifespan::Lasting),
            run_folders(config),
        );
        blocking(move || Ok(workspace.tidy_own_files(&parent)?)).await?;
    }
    Ok(())
}

pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    spawn_blocking(work).await?
}
