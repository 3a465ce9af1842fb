//! Keeps up to `workers` runs going.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use nightdesk_core::event::Outcome;
use nightdesk_core::run::{Ending, Record};
use nightdesk_core::store::{Claim, Commit, Op, StoreError};
use tokio::sync::{RwLock, watch};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::session::{Halt, Session};
use crate::desk::Desk;
use crate::outbox::alerts::Alert;

pub(super) const STORE_RETRY: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Crew {
    pub(super) desk: Arc<Desk>,
    pub(super) stop: CancellationToken,
    /// Runs share it; one that is suspected of crashing the daemon takes it whole.
    pub(super) floor: Arc<RwLock<()>>,
    rounds: watch::Sender<()>,
}

impl Crew {
    pub fn new(desk: Arc<Desk>, stop: CancellationToken) -> Self {
        Self {
            desk,
            stop,
            floor: Arc::default(),
            rounds: watch::Sender::new(()),
        }
    }

    /// Until the stop, and then until each run is at a checkpoint.
    pub async fn work(self) {
        let (desk, wakeups) = (&self.desk, self.desk.store.wakeups());
        let mut sessions = JoinSet::new();
        while !self.stop.is_cancelled() {
            while sessions.try_join_next().is_some() {}
            self.rounds.send_replace(());
            let parts = desk.parts();
            let mut wake_at = None;
            if let free @ 1.. = parts.config.daemon.workers.saturating_sub(sessions.len()) {
                let agents: Vec<String> = parts.agents.keys().cloned().collect();
                match desk.store.claim(&agents, free).await {
                    Ok(claims) => {
                        wake_at = claims.next_due;
                        for claim in claims.runs {
                            sessions.spawn(self.clone().work_on(claim));
                        }
                    }
                    Err(error) => {
                        desk.note_store(Some(&error));
                        wake_at = Some(desk.now() + STORE_RETRY);
                    }
                }
            }
            tokio::select! {
                () = self.stop.cancelled() => {}
                () = wakeups.runs.notified() => {}
                Some(_) = sessions.join_next() => {}
                () = desk.doze(wake_at) => {}
            }
        }
        sessions.join_all().await;
    }

    /// Returns once [`Self::work`] has gone round its loop.
    pub async fn ping(&self) {
        let mut rounds = self.rounds.subscribe();
        self.desk.store.wakeups().runs.notify_one();
        let _ = rounds.changed().await;
    }

    /// Works on one run until it waits or ends. A panic fails that run alone.
    pub async fn work_on(self, claim: Claim) -> Halt {
        let reason = match self.attempt(&claim, None).await {
            Ok(halt) => return halt,
            Err(reason) => reason,
        };
        tracing::error!(run = %claim.row.id, "{reason}");
        if let Ok(halt) = self.attempt(&claim, Some(Ending::failed(&reason))).await {
            return halt;
        }
        self.abandon(&claim, reason)
            .await
            .map_or_else(Halt::Store, |()| Halt::Ended)
    }

    async fn attempt(&self, claim: &Claim, verdict: Option<Ending>) -> Result<Halt, String> {
        let session = Box::pin(Session::work(self.clone(), claim.clone(), verdict));
        match AssertUnwindSafe(session).catch_unwind().await {
            Ok(Halt::Store(error @ StoreError::Unreadable(_))) => Err(error.to_string()),
            Ok(halt) => Ok(halt),
            Err(panic) => {
                let text = panic.downcast_ref::<String>().map(String::as_str);
                let text = text
                    .or(panic.downcast_ref::<&str>().copied())
                    .unwrap_or_default();
                Err(format!(
                    "the worker panicked: {}",
                    self.desk.environment.secrets.mask(text)
                ))
            }
        }
    }

    /// Ends a run whose journal cannot even be read.
    async fn abandon(
        &self,
        Claim { lease, row, .. }: &Claim,
        reason: String,
    ) -> Result<(), StoreError> {
        let ending = Ending::failed(&reason);
        let ops = [
            Op::Consume(self.desk.store.inbox(row.id).await?.len()),
            Op::Append(Record::Ended(ending.clone()).stored(self.desk.now())),
            Alert::of_failed_run(row, &ending).raise(&self.desk),
            Op::Finish {
                outcome: Outcome::Failed,
                reason,
            },
        ];
        self.desk.write(Commit::under(*lease, ops)).await
    }
}
