//! Where a run's files are, and how they survive a rollback or a move to another node.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use jiff::Timestamp;
use nightdesk_triggers::Outcome;
use tokio::task::spawn_blocking;

use super::session::{Flow, Session};
use crate::config::Config;
use crate::desk::{Desk, keys};
use crate::id::RunId;
use crate::model::Media;
use crate::run::{Ending, Place, Record};
use crate::store::{Key, Op, StoreError};
use crate::tools::{RunContext, Tenure, Workspace, snapshot};

const PACKED: &str = "workspace";
const VERSION: &str = "workspace-version";
/// Starts the version of a workspace that was too large to pack.
const UNPACKED: &str = "local ";
const VOLUME_MARKER: &str = ".nightdesk/volume";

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

fn folder(config: &Config, place: &Place) -> PathBuf {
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

    fn checks_out(&self) -> bool {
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
        let wants_snapshot = self
            .agent_config()
            .is_some_and(|agent| agent.powers.rollback)
            && !self.is_dry();
        if wants_snapshot && !self.state.attempt.has_snapshot {
            let (workspace, file) = (self.workspace(), self.snapshot_file());
            let taken = blocking(move || {
                std::fs::create_dir_all(file.parent().unwrap_or(&file))?;
                snapshot::take(&workspace, &file)
                    .context("cannot copy the workspace for a rollback")
            });
            if let Err(error) = taken.await {
                return Ok(Err(error));
            }
            self.commit(Some(Record::Snapshotted), Vec::new()).await?;
        }
        Ok(Ok(()))
    }

    pub(super) fn snapshot_file(&self) -> PathBuf {
        self.desk
            .site
            .data_dir
            .join("snapshots")
            .join(format!("{}.tar", self.row.id))
    }

    /// Notes what the run changed, and undoes it unless the run went well.
    pub(super) async fn settle_snapshot(&mut self, ending: &mut Ending) -> Flow {
        if !self.state.attempt.has_snapshot {
            return Ok(());
        }
        let (workspace, file) = (self.workspace(), self.snapshot_file());
        if ending.diff.is_none() {
            let (workspace, file) = (workspace.clone(), file.clone());
            let diff = blocking(move || snapshot::diff(&workspace, &file)).await;
            ending.diff = diff.ok().map(|diff| self.mask(&diff));
        }
        if matches!(ending.outcome, Outcome::Failed | Outcome::Cancelled) {
            self.commit(Some(Record::Decided(ending.clone())), Vec::new())
                .await?;
            if let Err(error) = blocking(move || snapshot::restore(&workspace, &file)).await {
                ending.outcome = Outcome::Failed;
                ending.reason += &format!("; the workspace could not be rolled back: {error:#}");
            }
        }
        Ok(())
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

    /// On a shared store, stages a copy of a per-run workspace for whichever node comes next.
    pub(super) async fn share_workspace(&mut self) {
        let (Place::Run(run), workspace) = (self.place(), self.workspace()) else {
            return;
        };
        if !self.desk.store.is_shared() || !workspace.exists() {
            return;
        }
        let (marker, limit) = (
            self.version_file(run),
            self.parts.config.daemon.max_workspace.0,
        );
        let only_here = format!("{UNPACKED}{}", self.desk.new_id());
        let packing = blocking(move || {
            let before = std::fs::read_to_string(&marker).unwrap_or_default();
            let packed = snapshot::pack(&workspace, limit).ok().flatten();
            let version = match &packed {
                Some(packed) => hex::encode(digest(&SHA256, packed)),
                None if before.starts_with(UNPACKED) => before.clone(),
                None => only_here,
            };
            std::fs::write(&marker, &version)?;
            Ok((packed.filter(|_| version != before), version))
        });
        match packing.await {
            Ok((packed, version)) => {
                let blobs = packed
                    .map(|packed| (PACKED, packed))
                    .into_iter()
                    .chain([(VERSION, version.into())]);
                self.stage(blobs.map(|(name, content)| Op::PutBlob {
                    run,
                    name: name.to_owned(),
                    content,
                }));
            }
            Err(error) => self.decide(Ending::failed(format!(
                "cannot save the workspace: {error:#}"
            ))),
        }
    }

    fn version_file(&self, owner: RunId) -> PathBuf {
        folder(&self.parts.config, &Place::Run(owner)).with_extension("version")
    }

    async fn fetch_workspace(&self, owner: RunId) -> Result<()> {
        let is_fresh = owner == self.row.id && self.state.setup.is_none();
        let Some(version) = (if is_fresh {
            None
        } else {
            self.desk.store.blob(owner, VERSION).await?
        }) else {
            return Ok(());
        };
        let (marker, workspace) = (self.version_file(owner), self.workspace());
        if tokio::fs::read(&marker)
            .await
            .is_ok_and(|local| local == version)
        {
            return Ok(());
        }
        if version.starts_with(UNPACKED.as_bytes()) {
            bail!(
                "its workspace is on another node and larger than `max_workspace`; raise that, or put `data_dir/workspaces` on shared storage"
            );
        }
        let packed = self
            .desk
            .store
            .blob(owner, PACKED)
            .await?
            .unwrap_or_default();
        blocking(move || {
            snapshot::unpack(&workspace, &packed).context("cannot unpack the workspace")?;
            Ok(std::fs::write(marker, version)?)
        })
        .await
    }

    /// A marker shows whether this node sees the same folder as the first one that used it.
    async fn verify_volume(&self, agent: &str) -> Result<()> {
        let workspace = self.workspace();
        let read = move || Ok(String::from_utf8(workspace.read(VOLUME_MARKER, 64)?)?);
        let here = blocking(read).await.ok();
        let Some(known) = self
            .desk
            .store
            .document::<String>(&keys::volume(agent))
            .await?
        else {
            let mark = here.unwrap_or_else(|| agent.to_owned());
            self.write_file(VOLUME_MARKER.to_owned(), mark.clone().into())
                .await?;
            return Ok(self
                .desk
                .commit([Op::put(keys::volume(agent), &mark, None)])
                .await?);
        };
        ensure!(
            here.as_ref() == Some(&known),
            "the workspace of `{agent}` is not the folder that other nodes use: put it on shared storage, or, if it has moved, write `{known}` to {VOLUME_MARKER} in it"
        );
        Ok(())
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
