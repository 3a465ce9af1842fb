//! Lets a workspace follow its run from node to node.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use aws_lc_rs::digest::{SHA256, digest};
use nightdesk_core::id::RunId;
use nightdesk_core::keys;
use nightdesk_core::run::{Ending, Place};
use nightdesk_core::store::Op;
use nightdesk_tools::snapshot;

use super::session::Session;
use super::workspace::{blocking, folder};

const PACKED: &str = "workspace";
const VERSION: &str = "workspace-version";
/// Starts the version of a workspace that was too large to pack.
const UNPACKED: &str = "local ";
const VOLUME_MARKER: &str = ".nightdesk/volume";

impl Session {
    /// On a shared store, stages a copy of the run's own folder for whichever node comes next.
    pub(super) async fn share_workspace(&mut self) {
        if !self.desk.store.is_shared() {
            return;
        }
        let (run, workspace) = (self.home(), self.own_workspace(self.home()));
        if !workspace.exists() {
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

    pub(super) async fn fetch_workspace(&self, owner: RunId) -> Result<()> {
        let is_fresh = owner == self.row.id && self.state.setup.is_none();
        let Some(version) = (if is_fresh {
            None
        } else {
            self.desk.store.blob(owner, VERSION).await?
        }) else {
            return Ok(());
        };
        let (marker, workspace) = (self.version_file(owner), self.own_workspace(owner));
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

    /// A lasting workspace is on shared storage, but each run's own files follow it.
    pub(super) async fn join_volume(&self, agent: &str) -> Result<()> {
        self.verify_volume(agent).await?;
        for run in &self.state.audience.runs {
            if let Err(error) = self.fetch_workspace(*run).await {
                tracing::warn!(%run, "an earlier run's files are out of reach: {error:#}");
            }
        }
        self.fetch_workspace(self.row.id).await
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
