//! Where a run's files are, and who may have written them.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use bytes::Bytes;
use jiff::Timestamp;
use nightdesk_triggers::Outcome;
use tokio::task::spawn_blocking;

use super::session::{Flow, Session};
use crate::config::Config;
use crate::desk::{Desk, keys};
use crate::id::RunId;
use crate::model::Media;
use crate::run::Place;
use crate::store::{Key, Op, StoreError};
use crate::tools::{RunContext, Tenure, Workspace};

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

pub(super) fn folder(config: &Config, place: &Place) -> PathBuf {
    let workspaces = config.data_dir().join("workspaces");
    match place {
        Place::Run(owner) => workspaces.join(owner.to_string()),
        Place::Agent(name) => {
            let lasting = config
                .agents
                .get(name)
                .and_then(|agent| agent.powers.workspace.as_ref());
            lasting.map_or_else(|| workspaces.join(name), |path| config.dir().join(path))
        }
    }
}

impl Session {
    pub(super) fn place(&self) -> Place {
        match self
            .agent_config()
            .and_then(|agent| agent.powers.workspace.as_ref())
        {
            Some(_) => Place::Agent(self.row.agent.clone()),
            None => self.state.lineage.workspace.clone(),
        }
    }

    pub(super) fn workspace(&self) -> Workspace {
        let place = self.place();
        let tenure = match place {
            Place::Run(_) => Tenure::PerRun,
            Place::Agent(_) => Tenure::Lasting,
        };
        Workspace::new(folder(&self.parts.config, &place), tenure)
    }

    pub(super) fn context(&self) -> RunContext {
        RunContext {
            id: self.row.id,
            agent: self.row.agent.clone(),
            event: self.state.arrival.event.clone(),
            workspace: self.workspace(),
            untrusted: self.state.untrusted,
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

    pub(super) async fn is_workspace_tainted(&self) -> Result<bool, StoreError> {
        match self.shared_taint_key().filter(|_| !self.state.untrusted) {
            Some(key) => Ok(self.desk.store.raw_document(&key).await?.is_some()),
            None => Ok(false),
        }
    }

    pub(super) async fn blob(&self, name: &str) -> Result<Option<Bytes>, StoreError> {
        match self.desk.store.blob(self.row.id, name).await? {
            None => self.desk.store.blob(self.state.lineage.root, name).await,
            found => Ok(found),
        }
    }

    /// In a lasting workspace or a checkout, a stranger's file must not replace one that is there.
    pub(super) fn path_of(&self, file: &Media) -> String {
        match self.workspace().tenure {
            Tenure::PerRun if !self.checks_out() => file.name.clone(),
            _ => format!(
                "{}/{}/{}",
                Workspace::OWN,
                self.state.lineage.root,
                file.name
            ),
        }
    }

    pub(super) fn checks_out(&self) -> bool {
        self.agent_config()
            .is_some_and(|agent| agent.powers.repository.checks_out())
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
            let ignore = format!("{}/.gitignore", Workspace::OWN);
            if path.starts_with(Workspace::OWN) && !workspace.open()?.exists(&ignore) {
                workspace.write(&ignore, b"*\n")?;
            }
            workspace
                .write(&path, &content)
                .with_context(|| format!("cannot write {path} to the workspace"))
        })
        .await
    }

    /// The inner error is a reason to fail the run.
    pub(super) async fn ready_workspace(&mut self) -> Flow<Result<()>> {
        if self.desk.store.is_shared() {
            let outcome = match self.place() {
                Place::Run(owner) => self.fetch_workspace(owner).await,
                Place::Agent(agent) => self.verify_volume(&agent).await,
            };
            if let Err(error) = outcome {
                return error
                    .downcast::<StoreError>()
                    .map_or_else(|error| Ok(Err(error)), |error| Err(error.into()));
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
    let Ok(mut entries) = tokio::fs::read_dir(desk.site.data_dir.join("workspaces")).await else {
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
            blocking(move || Ok(Workspace::new(entry.path(), Tenure::PerRun).remove()?)).await?;
        }
    }
    Ok(())
}

pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    spawn_blocking(work).await?
}
