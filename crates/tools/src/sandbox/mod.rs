//! Runs an untrusted command.
//!
//! Landlock limits its files (`paths`, `confine`) and seccomp its system calls (`syscalls`). A
//! `supervisor` process decides the few calls that neither can (`broker`), enforces the quota and
//! ends all its `descendants`. Where the machine allows, `namespaces` lie around all that. The
//! `launcher` stays outside them, and is the command's `proxy`.

mod attributes;
mod broker;
mod caller;
mod config;
pub(super) mod confine;
mod connections;
mod descendants;
mod disk;
mod handover;
pub(super) mod launcher;
mod loopback;
mod namespaces;
mod network;
mod notes;
mod paths;
mod plan;
mod planning;
mod proxy;
mod scratch;
mod shell;
pub(super) mod supervisor;
mod syscalls;
mod toolchains;
mod trial;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use nightdesk_core::tool::{Lifespan, Reach};
use nightdesk_host::files::Checker;
use nightdesk_host::private::private_temp_dir;
use nightdesk_host::process::{self, Finished, Limits};
use nightdesk_host::task;
use nightdesk_host::tool::Toolset;
use nightdesk_host::workspace::Workspace;

use crate::job::{FAILED, Job};
use network::Network;
use plan::{Confinement, Plan, Quota};

pub use config::SandboxConfig;
pub use namespaces::Machine;
pub use network::may_reach;
pub use shell::NAME as SHELL;
pub use trial::{Trial, TrialFolder};

/// Bytes kept of each of stdout and stderr.
const MAX_OUTPUT: usize = 4 << 20;
/// The supervisor keeps the time. The daemon waits this much longer, for it to clean up.
const GRACE: Duration = Duration::from_secs(20);

/// Only a success is remembered, so a machine that is put right needs no restart.
static HAS_NAMESPACES: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Debug)]
pub struct Sandbox {
    /// The most that it may use.
    confinement: Confinement,
    network: Network,
    setup_network: Network,
    grants: Grants,
    hidden: Vec<PathBuf>,
    quota: Quota,
    reach: Reach,
}

/// What a command may do beyond reading system folders and changing its workspace.
#[derive(Clone, Debug, Default)]
pub struct Grants {
    /// Whether it reaches the hosts of `setup_network` too.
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

    /// Fails with the reason why this machine gives a command no namespaces.
    pub async fn try_namespaces() -> Result<()> {
        ensure!(
            namespaces::bubblewrap().is_some(),
            "`bwrap` is not on the daemon's PATH"
        );
        let folder = private_temp_dir("nightdesk-")?;
        let workspace = Workspace::new(folder.path().join("trial"), Lifespan::PerRun);
        let plain = SandboxConfig::default().hiding(Vec::new(), Path::new("/"));
        let mut plan = plain.plan(Confinement::Namespaces, &workspace, Grants::default())?;
        plan.arguments = vec!["true".to_owned()];
        let finished = execute(&plan).await?;
        ensure!(finished.status.success(), finished.complaint());
        HAS_NAMESPACES.store(true, Ordering::Relaxed);
        Ok(())
    }

    async fn run_on(
        &self,
        input: &str,
        arguments: &[String],
        workspace: &Workspace,
        extra: &Grants,
    ) -> Result<Finished> {
        let lacks_namespaces = self.confinement == Confinement::Namespaces
            && !HAS_NAMESPACES.load(Ordering::Relaxed)
            && Self::try_namespaces().await.is_err();
        let confinement = match lacks_namespaces {
            true => Confinement::Kernel,
            false => self.confinement,
        };
        let (this, workspace, grants) = (self.clone(), workspace.clone(), self.grants.and(extra));
        let plan = task::spawn_blocking(move || this.plan(confinement, &workspace, grants));
        let plan = Plan {
            arguments: arguments.to_vec(),
            input: input.to_owned(),
            ..plan.await??
        };
        let mut finished = execute(&plan).await?;
        if !finished.status.success() && confinement != Confinement::None {
            let notes = notes::explain(&finished.output(), &plan);
            finished.stderr.append(notes.lines().as_bytes());
        }
        Ok(finished)
    }
}

async fn execute(plan: &Plan) -> Result<Finished> {
    let limits = Limits {
        time: plan.quota.time + GRACE,
        output: MAX_OUTPUT,
    };
    let finished = process::run(Job::Launch.command(), &serde_json::to_vec(plan)?, limits).await?;
    if finished.status.code() == Some(FAILED) {
        let said = finished.stderr.text();
        if said.starts_with("nightdesk: ") || said.starts_with("bwrap: ") {
            bail!("{}", said.trim_start_matches("nightdesk: ").trim());
        }
    }
    Ok(finished)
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
