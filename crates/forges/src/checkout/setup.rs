//! Runs the `setup` command, and keeps what it downloads for the next run.
//!
//! Each run works on its own copy of the cache. The copy goes back straight after `setup`, before
//! the agent has acted, and only if the code that ran was the repository's own.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nightdesk_core::text::cut_middle;
use nightdesk_host::task;
use nightdesk_host::tool::RunContext;
use nightdesk_host::workspace::Workspace;
use nightdesk_tools::sandbox::{Grants, Sandbox};
use tokio::sync::RwLock;

use super::scratch::Scratch;
use super::unless_absent;
use crate::api::Revision;
use crate::forge::Repository;
use crate::marker::fingerprint;

const TIME: Duration = Duration::from_mins(10);
/// Package managers keep their downloads in the home folder, so that is what is cached.
const CACHE: &str = Workspace::HOME;
/// Some package managers make their folders read-only, and those could never be removed.
const COPY: &str = r#"mkdir -p "$1" "$2" && cp -a "$1/." "$2" && chmod -R u+rwX "$2""#;

pub struct Setup {
    command: Vec<String>,
    sandbox: Sandbox,
    caches: PathBuf,
    scratch: Scratch,
    /// Keeps a cache from being replaced while it is copied.
    in_use: RwLock<()>,
}

impl Setup {
    pub fn new(command: &[String], sandbox: &Sandbox, folder: &Path) -> Self {
        Self {
            command: command.to_vec(),
            sandbox: sandbox.clone(),
            caches: folder.join("caches"),
            scratch: Scratch::below(folder),
            in_use: RwLock::default(),
        }
    }

    pub async fn run(
        &self,
        run: &RunContext,
        repository: &Repository,
        revision: &Revision,
    ) -> Result<()> {
        let (forge, name) = (repository.forge.kind(), repository.name());
        let name = fingerprint(format!("{forge} {name} {}", run.agent));
        let cache = self.caches.join(name);
        self.restore(&cache, &run.workspace)
            .await
            .context("cannot copy the cache of `setup` into the workspace")?;

        let grants = Grants {
            network: true,
            time: Some(TIME),
            ..Grants::default()
        };
        let finished = self.sandbox.run(&self.command, &run.workspace, &grants);
        let finished = finished.await.context("`setup` failed")?;
        ensure!(
            finished.status.success(),
            "`setup` failed ({}): {}",
            finished.status,
            cut_middle(
                (finished.stdout.text() + &finished.stderr.text()).trim(),
                2000
            )
        );

        if revision.branch.is_some()
            && let Err(error) = self.keep(&cache, &run.workspace).await
        {
            tracing::warn!("cannot keep the cache of `setup`: {error:#}");
        }
        Ok(())
    }

    async fn restore(&self, cache: &Path, workspace: &Workspace) -> Result<()> {
        let _reading = self.in_use.read().await;
        fs::create_dir_all(cache)?;
        let grants = Grants {
            readable: vec![cache.to_owned()],
            ..Grants::default()
        };
        self.copy(cache, Path::new(CACHE), workspace, grants).await
    }

    async fn keep(&self, cache: &Path, workspace: &Workspace) -> Result<()> {
        let staging = self.scratch.folder()?;
        let grants = Grants {
            writable: vec![staging.path().to_owned()],
            ..Grants::default()
        };
        self.copy(Path::new(CACHE), staging.path(), workspace, grants)
            .await?;
        let old = self.scratch.folder()?;
        {
            let _writing = self.in_use.write().await;
            unless_absent(fs::rename(cache, old.path()))?;
            fs::rename(staging.path(), cache)?;
        }
        Ok(task::spawn_blocking(|| old.close()).await??)
    }

    /// In the sandbox, because a link in the workspace may lead anywhere.
    async fn copy(
        &self,
        from: &Path,
        to: &Path,
        workspace: &Workspace,
        grants: Grants,
    ) -> Result<()> {
        let (from, to) = (from.to_string_lossy(), to.to_string_lossy());
        let command = ["sh", "-c", COPY, "sh", &from, &to].map(str::to_owned);
        let grants = Grants {
            time: Some(TIME),
            ..grants
        };
        let finished = self.sandbox.run(&command, workspace, &grants).await?;
        ensure!(finished.status.success(), finished.complaint());
        Ok(())
    }
}
