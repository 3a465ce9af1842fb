//! Puts a repository in a run's workspace, and makes commits of what the agent leaves there.
//!
//! The workspace gets a `.git` for the agent's own use, and the daemon never reads it again. What
//! the daemon must remember is in a record outside.

mod git;
mod publish;
mod scratch;
mod setup;

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use nightdesk_triggers::support::Site;
use serde::{Deserialize, Serialize};

use self::git::Git;
use self::scratch::Scratch;
use self::setup::Setup;
use super::GitHubError;
use super::api::{Repository, Result, patiently};
use super::comment::fingerprint;
use super::revision::Revision;
use crate::tools::sandbox::Sandbox;
use crate::tools::{RunContext, Tenure, Workspace};

pub const BRANCH_PREFIX: &str = "nightdesk/";

pub struct Checkouts {
    records: PathBuf,
    scratch: Scratch,
    setup: Option<Setup>,
}

#[derive(Serialize, Deserialize)]
pub struct Checkout {
    workspace: PathBuf,
    pub revision: Revision,
    /// Where a new pull request's commits go.
    pub new_branch: String,
    /// The commits made from this workspace, each noted before it is pushed.
    commits: Vec<String>,
}

impl Checkouts {
    pub fn new(setup: &[String], sandbox: &Sandbox, site: &Site) -> Self {
        let folder = site.data_dir.join("github");
        Self {
            records: folder.join("checkouts"),
            scratch: Scratch::below(&folder),
            setup: (!setup.is_empty()).then(|| Setup::new(setup, sandbox, &folder)),
        }
    }

    pub async fn probe(site: &Site) -> anyhow::Result<()> {
        git::probe(&site.dir).await
    }

    /// Leaves a workspace alone if it holds a finished checkout already.
    pub async fn make(
        &self,
        repository: &Repository,
        run: &RunContext,
    ) -> anyhow::Result<Checkout> {
        ensure!(
            run.workspace.tenure == Tenure::PerRun,
            "`checkout` needs a fresh folder for each run; remove the agent's `workspace`"
        );
        self.forget_removed_workspaces()?;
        self.scratch.sweep().await;
        if let Ok(checkout) = self.find(&run.workspace) {
            return Ok(checkout);
        }
        let revision = patiently(|| Revision::of(repository, &run.event)).await?;
        patiently(|| fill(&run.workspace, repository, &revision.commit))
            .await
            .with_context(|| format!("cannot check out {}", repository.name))?;
        if let Some(setup) = &self.setup {
            setup.run(run, &repository.name, &revision).await?;
        }
        let checkout = Checkout {
            workspace: run.workspace.path()?.to_owned(),
            revision,
            new_branch: format!("{BRANCH_PREFIX}{}", run.id).to_lowercase(),
            commits: Vec::new(),
        };
        self.save(&checkout)?;
        Ok(checkout)
    }

    pub fn find(&self, workspace: &Workspace) -> Result<Checkout> {
        // In a workspace that was lost and made anew, every file would look deleted.
        let root = workspace.path()?;
        read(&self.record_of(root))
            .filter(|_| root.join(".git").symlink_metadata().is_ok())
            .ok_or_else(|| GitHubError::failed("this workspace holds no checkout"))
    }

    fn save(&self, checkout: &Checkout) -> std::io::Result<()> {
        let mut file = self.scratch.file()?;
        file.write_all(&serde_json::to_vec(checkout)?)?;
        file.as_file().sync_data()?;
        file.persist(self.record_of(&checkout.workspace))?;
        Ok(())
    }

    fn record_of(&self, workspace: &Path) -> PathBuf {
        let name = fingerprint(workspace.as_os_str().as_encoded_bytes());
        self.records.join(name)
    }

    fn forget_removed_workspaces(&self) -> std::io::Result<()> {
        std::fs::create_dir_all(&self.records)?;
        for entry in std::fs::read_dir(&self.records)? {
            let record = entry?.path();
            if read(&record).is_some_and(|checkout| !checkout.workspace.exists()) {
                unless_absent(std::fs::remove_file(record))?;
            }
        }
        Ok(())
    }
}

fn read(record: &Path) -> Option<Checkout> {
    serde_json::from_slice(&std::fs::read(record).ok()?).ok()
}

async fn fill(workspace: &Workspace, repository: &Repository, commit: &str) -> Result<()> {
    // An attempt that a crash cut short may have run `setup`, which can write to `.git`.
    let dir = workspace.open()?;
    unless_absent(
        dir.remove_file(".git")
            .or_else(|_| dir.remove_dir_all(".git")),
    )?;

    let root = workspace.path()?;
    let git_dir = root.join(".git");
    let git = Git::init(repository, &git_dir, root).await?;
    exclude_our_files(&git_dir)?;
    git.fetch(commit).await?;
    git.text(&["checkout", "--quiet", "--force", "--detach", commit])
        .await?;
    Ok(())
}

fn exclude_our_files(git_dir: &Path) -> std::io::Result<()> {
    std::fs::create_dir_all(git_dir.join("info"))?;
    std::fs::write(
        git_dir.join("info/exclude"),
        format!("/{}\n", Workspace::OWN),
    )
}

fn unless_absent(removal: std::io::Result<()>) -> std::io::Result<()> {
    match removal {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}
