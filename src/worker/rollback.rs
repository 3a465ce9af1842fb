//! Puts a lasting workspace back as a failed run found it.

use std::path::PathBuf;

use anyhow::{Context, Result};
use nightdesk_core::event::Outcome;
use nightdesk_core::run::{Ending, Record};
use nightdesk_tools::snapshot;

use super::session::{Flow, Session};
use super::workspace::blocking;

impl Session {
    pub(super) async fn take_snapshot(&mut self) -> Flow<Result<()>> {
        let wants_snapshot = self
            .agent_config()
            .is_some_and(|agent| agent.permissions.rollback)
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
            .environment
            .data_dir
            .join("snapshots")
            .join(format!("{}.tar", self.row.id))
    }

    /// Nothing empties it but a person, as it may hold the only copy of their work.
    fn aside_folder(&self) -> PathBuf {
        let all = self.desk.environment.data_dir.join("rolled-back");
        all.join(self.row.id.to_string())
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
            let aside = self.aside_folder();
            let folder = aside.clone();
            let restored = blocking(move || snapshot::restore(&workspace, &file, &folder)).await;
            if aside.exists() {
                ending.reason += &format!(
                    "; what the rollback removed or replaced is in {}",
                    aside.display()
                );
            }
            if let Err(error) = restored {
                ending.outcome = Outcome::Failed;
                ending.reason += &format!("; the workspace could not be rolled back: {error:#}");
            }
        }
        Ok(())
    }
}
