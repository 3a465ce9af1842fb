//! Gets a run's steps into the store, and outlasts a store that fails, so that no finished step is lost.

use std::sync::Arc;

use jiff::Timestamp;
use nightdesk_core::facts::{Facts, Query};
use nightdesk_core::run::Entry;
use nightdesk_core::step::{Run, Step, Then};
use nightdesk_core::store::{Commit, RunRow, StoreError};
use tokio_util::sync::CancellationToken;

use crate::Decider;

/// Is told of each record as it is made; of a run's last, once that is stored.
pub type Observer = Arc<dyn Fn(&RunRow, &Entry) + Send + Sync>;

pub(super) struct Committer {
    pub decider: Arc<Decider>,
    pub observer: Observer,
    pub stop: CancellationToken,
}

impl Committer {
    /// `None` if the store refuses the step, which then has changed nothing.
    pub async fn commit(
        &self,
        run: &mut Run,
        step: Step,
        at: Timestamp,
        facts: &mut Facts,
    ) -> Result<Option<Then>, StoreError> {
        let prepared = run.prepare(step, at);
        if prepared.can_wait() {
            facts.outlast(prepared.ops());
        } else {
            if let Some(commit) = run.commit(&prepared)
                && let Err(error) = self.write(commit, run.length_after(&prepared)).await
            {
                run.refused(&error);
                return if facts.refused(&error) {
                    Ok(None)
                } else {
                    Err(error)
                };
            }
            *facts = Facts::default();
        }
        prepared
            .entries()
            .iter()
            .for_each(|entry| (self.observer)(&run.row, entry));
        Ok(Some(run.accept(prepared)))
    }

    pub async fn save(&self, run: &mut Run) -> Result<(), StoreError> {
        self.commit(
            run,
            Step::save(),
            self.decider.clock.now(),
            &mut Facts::default(),
        )
        .await
        .map(drop)
    }

    pub async fn load(&self, queries: Vec<Query>, facts: &mut Facts) -> Result<(), StoreError> {
        loop {
            match self.decider.load(queries.clone(), facts).await {
                Err(error @ StoreError::Failing(_)) if !self.stop.is_cancelled() => {
                    self.decider.note_store(Some(&error));
                    self.decider.pause_for_store().await;
                }
                loaded => return loaded,
            }
        }
    }

    /// `length` is that of the journal after the commit.
    async fn write(&self, mut commit: Commit, length: u32) -> Result<(), StoreError> {
        loop {
            match self.decider.commit(commit.clone()).await {
                Err(StoreError::Ended(gone) | StoreError::NoSuchRun(gone))
                    if commit.leave_out(gone) => {}
                Err(error @ StoreError::Failing(_)) => {
                    if self.length_after_failure(&commit, error).await? == length
                        && commit.appends()
                    {
                        return Ok(());
                    }
                }
                outcome => return outcome,
            }
        }
    }

    /// The journal's length, which tells whether a failed commit was made after all.
    async fn length_after_failure(
        &self,
        commit: &Commit,
        error: StoreError,
    ) -> Result<u32, StoreError> {
        let store = &self.decider.store;
        while let Some(lease) = commit.lease.filter(|_| !self.stop.is_cancelled()) {
            self.decider.pause_for_store().await;
            match store.commit(commit.fence()).await {
                Err(StoreError::Failing(_)) => continue,
                fenced => fenced?,
            }
            if let Ok(Some(row)) = store.run(lease.run).await {
                return Ok(row.records);
            }
        }
        Err(error)
    }
}
