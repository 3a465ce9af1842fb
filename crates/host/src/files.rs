//! What the engine asks of the machine's files and its sandbox.

use std::time::Duration;

use async_trait::async_trait;
use nightdesk_core::job::{FileTask, Folder, JobResult};

use crate::{process::Finished, workspace::Workspace};

/// The folders that runs work in.
#[async_trait]
pub trait Files: Send + Sync {
    fn workspace(&self, folder: &Folder) -> Workspace;

    async fn perform(&self, folder: &Folder, task: &FileTask) -> JobResult;
}

/// Runs an agent's `check` as confined as its other commands.
#[async_trait]
pub trait Checker: Send + Sync {
    async fn check(
        &self,
        command: &[String],
        input: &str,
        workspace: &Workspace,
        time: Duration,
    ) -> anyhow::Result<Finished>;
}
