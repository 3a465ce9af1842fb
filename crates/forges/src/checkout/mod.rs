//! Puts a repository in a run's workspace, and makes commits of what the agent leaves there.
//!
//! The workspace gets a `.git` for the agent's own use, and the daemon never reads it again. What
//! the daemon must remember is in the store.

mod git;
mod publish;
mod scratch;
mod setup;

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};
use nightdesk_core::tool::Lifespan;
use nightdesk_host::environment::{Environment, Vault};
use nightdesk_host::tool::RunContext;
use nightdesk_host::workspace::Workspace;
use nightdesk_tools::sandbox::Sandbox;
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::git::Git;
use self::scratch::Scratch;
use self::setup::Setup;
use crate::api::{BRANCH_PREFIX, Revision};
use crate::error::{ForgeError, Result, patiently};
use crate::forge::Repository;

pub struct Checkouts {
    vault: Arc<dyn Vault>,
    scratch: Scratch,
    setup: Option<Setup>,
}

#[derive(Serialize, Deserialize)]
pub struct Checkout {
    pub revision: Revision,
    /// Where a new pull request's commits go.
    pub new_branch: String,
    /// The commits made from this workspace, each noted before it is pushed.
    commits: Vec<String>,
}

impl Checkouts {
    pub fn new(setup: &[String], sandbox: &Sandbox, environment: &Environment) -> Self {
        let folder = environment.data_dir.join("forges");
        Self {
            vault: environment.vault.clone(),
            scratch: Scratch::below(&folder),
            setup: (!setup.is_empty()).then(|| Setup::new(setup, sandbox, &folder)),
        }
    }

    pub async fn probe(environment: &Environment) -> anyhow::Result<()> {
        git::probe(&environment.dir).await
    }

    /// Leaves a workspace alone if it holds a finished checkout already.
    pub async fn make(
        &self,
        repository: &Repository,
        run: &RunContext,
    ) -> anyhow::Result<Checkout> {
        ensure!(
            run.workspace.lifespan == Lifespan::PerRun,
            "`checkout` needs a fresh folder for each run; remove the agent's `workspace`"
        );
        self.scratch.sweep().await;
        if let Some(checkout) = self.load(&run.workspace).await? {
            // The record expires, and a continuation needs it for as long as the first run did.
            self.save(&run.workspace, Some(&checkout)).await?;
            return Ok(checkout);
        }
        self.save(&run.workspace, None).await?;
        let revision = patiently(|| repository.revision(&run.event)).await?;
        patiently(|| fill(&run.workspace, repository, &revision.commit))
            .await
            .with_context(|| format!("cannot check out {}", repository.name()))?;
        if let Some(setup) = &self.setup {
            setup.run(run, repository, &revision).await?;
        }
        let checkout = Checkout {
            revision,
            new_branch: format!("{BRANCH_PREFIX}{}", run.id).to_lowercase(),
            commits: Vec::new(),
        };
        self.save(&run.workspace, Some(&checkout)).await?;
        Ok(checkout)
    }

    pub async fn find(&self, workspace: &Workspace) -> Result<Checkout> {
        let checkout = self.load(workspace).await?;
        checkout.ok_or_else(|| ForgeError::failed("this workspace holds no checkout"))
    }

    async fn load(&self, workspace: &Workspace) -> Result<Option<Checkout>> {
        // In a workspace that was lost and made anew, every file would look deleted.
        if workspace.path()?.join(".git").symlink_metadata().is_err() {
            return Ok(None);
        }
        let record = self.vault.load(&record_name(workspace)?).await;
        let record = record.map_err(ForgeError::failed)?;
        serde_json::from_str(record.as_deref().unwrap_or("null")).map_err(ForgeError::failed)
    }

    async fn save(&self, workspace: &Workspace, checkout: Option<&Checkout>) -> Result<()> {
        let (name, record) = (record_name(workspace)?, json!(checkout).to_string());
        self.vault
            .save(&name, &record)
            .await
            .map_err(ForgeError::failed)
    }
}

/// A workspace's folder is named after the run that owns it, on every node alike.
fn record_name(workspace: &Workspace) -> Result<String> {
    let folder = workspace.path()?.file_name().unwrap_or_default();
    Ok(format!("checkout/{}", folder.display()))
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
    let git = Git::init(repository.scope(), &git_dir, root).await?;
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
