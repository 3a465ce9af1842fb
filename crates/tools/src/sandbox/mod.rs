//! Runs an untrusted command.
//!
//! Landlock limits its files (`paths`, `confine`) and seccomp its system calls (`syscalls`). A
//! `supervisor` process decides the few calls that neither can (`broker`), enforces the quota and
//! ends all its `descendants`. No namespace is needed, so this works in a hardened unit.

mod broker;
mod config;
pub(super) mod confine;
mod descendants;
mod paths;
mod plan;
mod shell;
pub(super) mod supervisor;
mod syscalls;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use nightdesk_core::tool::Reach;
use nightdesk_host::process::{self, Finished, Limits};
use nightdesk_host::tool::Toolset;
use nightdesk_host::workspace::Workspace;
use serde::{Deserialize, Serialize};

use crate::job::{FAILED, Job};
use nightdesk_host::files::Checker;
use plan::{Confinement, Plan, Quota};

pub use config::SandboxConfig;
pub use shell::NAME as SHELL;

/// Bytes kept of each of stdout and stderr.
const MAX_OUTPUT: usize = 4 << 20;
/// The supervisor keeps the time. The daemon waits this much longer, for it to clean up.
const GRACE: Duration = Duration::from_secs(20);

#[derive(Clone, Debug)]
pub struct Sandbox {
    confinement: Confinement,
    grants: Grants,
    hidden: Vec<PathBuf>,
    quota: Quota,
    reach: Reach,
}

/// What a command may do beyond reading system folders and changing its workspace.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Grants {
    pub network: bool,
    /// Absolute. A path that does not exist grants nothing.
    pub readable: Vec<PathBuf>,
    pub writable: Vec<PathBuf>,
    pub env: Vec<(String, String)>,
    /// In place of the configured time-out.
    pub time: Option<Duration>,
}

impl Grants {
    fn and(&self, more: &Self) -> Self {
        Self {
            network: self.network || more.network,
            readable: [&self.readable[..], &more.readable[..]].concat(),
            writable: [&self.writable[..], &more.writable[..]].concat(),
            env: [&self.env[..], &more.env[..]].concat(),
            time: more.time.or(self.time),
        }
    }
}

impl Sandbox {
    pub fn toolset(&self) -> Arc<dyn Toolset> {
        Arc::new(shell::Shell::new(self.clone()))
    }

    /// A command that passes a limit is stopped and finishes with status 124, and stderr says why.
    /// An error means that the command could not be run.
    pub async fn run(
        &self,
        arguments: &[String],
        workspace: &Workspace,
        extra: &Grants,
    ) -> Result<Finished> {
        self.run_on("", arguments, workspace, extra).await
    }

    async fn run_on(
        &self,
        input: &str,
        arguments: &[String],
        workspace: &Workspace,
        extra: &Grants,
    ) -> Result<Finished> {
        let mut grants = self.grants.and(extra);
        let own_files = workspace.link_own_files();
        grants
            .writable
            .extend(own_files.context("cannot link the run's files")?);
        let plan = Plan {
            arguments: arguments.to_vec(),
            input: input.to_owned(),
            workspace: workspace
                .path()
                .context("cannot make the workspace")?
                .to_owned(),
            confinement: self.confinement,
            hidden: self.hidden.clone(),
            quota: Quota {
                time: grants.time.unwrap_or(self.quota.time),
                ..self.quota
            },
            grants,
        };
        let limits = Limits {
            time: plan.quota.time + GRACE,
            output: MAX_OUTPUT,
        };
        let finished =
            process::run(Job::Launch.command(), &serde_json::to_vec(&plan)?, limits).await?;
        if finished.status.code() == Some(FAILED)
            && let Some(reason) = finished.stderr.text().strip_prefix("nightdesk: ")
        {
            bail!("{}", reason.trim());
        }
        Ok(finished)
    }
}

#[async_trait::async_trait]
impl Checker for Sandbox {
    async fn check(
        &self,
        command: &[String],
        input: &str,
        workspace: &Workspace,
        time: Duration,
    ) -> Result<Finished> {
        self.run_on(
            input,
            command,
            workspace,
            &Grants {
                time: Some(time),
                ..Grants::default()
            },
        )
        .await
    }
}
