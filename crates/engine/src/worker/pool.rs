//! Keeps up to `workers` runs going. A panic fails one run alone.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures_util::FutureExt;
use jiff::Timestamp;
use nightdesk_core::facts::Facts;
use nightdesk_core::step::{self, Run};
use nightdesk_core::store::{Claim, Status, StoreError, Turn};
use nightdesk_core::{claims, id::RunId, journal};
use tokio::sync::{broadcast::Receiver, watch};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::committer::Committer;
use super::drive::{Halt, Urgency, Worker, Workplace};
use super::{interrupts::Interrupts, locks::IsolationLock};

/// A run that was claimed for a model's free slot may not need it yet, and another then can have it.
const LOOK_AT_SLOTS: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub struct WorkerPool {
    workplace: Workplace,
    stop: CancellationToken,
    isolation: IsolationLock,
    rounds: watch::Sender<()>,
}

impl WorkerPool {
    pub fn new(workplace: Workplace, stop: CancellationToken) -> Self {
        Self {
            workplace,
            stop,
            isolation: IsolationLock::default(),
            rounds: watch::Sender::new(()),
        }
    }

    /// Until the stop, and then until each run is at a checkpoint.
    pub async fn work(self) {
        let (
            Workplace {
                decider, models, ..
            },
            mut workers,
        ) = (&self.workplace, JoinSet::new());
        let wakeups = decider.store.wakeups();
        while !self.stop.is_cancelled() {
            while workers.try_join_next().is_some() {}
            self.rounds.send_replace(());
            let wake_at = self
                .claim(&mut workers)
                .await
                .unwrap_or_else(|error| Some(decider.retry_after(&error)));
            tokio::select! {
                () = self.stop.cancelled() => {}
                () = wakeups.runs.notified() => {}
                () = models.freed.notified() => {}
                Some(_) = workers.join_next() => {}
                () = decider.sleep_until(wake_at) => {}
            }
        }
        workers.join_all().await;
    }

    /// Gives the time at which there may be more to claim.
    async fn claim(&self, workers: &mut JoinSet<Halt>) -> Result<Option<Timestamp>, StoreError> {
        let Workplace {
            decider,
            reloads,
            models,
            ..
        } = &self.workplace;
        let (policy, now, mut due) = (&reloads.latest().policy, decider.clock.now(), Vec::new());
        let free = |workers: &JoinSet<Halt>| policy.daemon.workers.saturating_sub(workers.len());
        let shares = claims::shares(free(workers), policy, &models.health(), now);
        for share in shares {
            let free = free(workers);
            let most @ 1.. = share.most.min(free) else {
                continue;
            };
            let inbox = &decider.store.wakeups().inbox;
            let meanwhile = inbox.subscribe();
            let claims = decider.store.claim(&share.agents, most).await?;
            due.extend(claims.next_due);
            due.extend((claims.runs.len() == most && most < free).then(|| now + LOOK_AT_SLOTS));
            let posts = Vec::from_iter(claims.runs.iter().map(|_| inbox.subscribe()));
            for (mut claim, posts) in claims.runs.into_iter().zip(posts) {
                // A post that came after the claim and before its worker listened.
                claim.has_posts |= !meanwhile.is_empty();
                workers.spawn(self.clone().work_on(claim, posts));
            }
        }
        Ok(due.into_iter().min())
    }

    /// Returns once [`Self::work`] has gone round its loop.
    pub async fn ping(&self) {
        let mut rounds = self.rounds.subscribe();
        self.workplace.decider.store.wakeups().runs.notify_one();
        let _ = rounds.changed().await;
    }

    /// Works on this run until it waits or ends, if it can be claimed.
    pub async fn work_on_one(self, run: RunId, turn: Turn) -> Result<Option<Halt>, StoreError> {
        let store = self.workplace.decider.store.clone();
        let posts = store.wakeups().inbox.subscribe();
        Ok(match store.claim_one(run, turn).await? {
            Some(claim) => Some(self.work_on(claim, posts).await),
            None => None,
        })
    }

    async fn work_on(self, claim: Claim, posts: Receiver<RunId>) -> Halt {
        let reason = match self.guarded(self.attempt(claim.clone(), posts, None)).await {
            Ok(halt) => return halt,
            Err(reason) => reason,
        };
        tracing::error!(run = %claim.row.id, "{reason}");
        let posts = self.workplace.decider.store.wakeups().inbox.subscribe();
        match self
            .guarded(self.attempt(
                Claim {
                    has_posts: true,
                    ..claim.clone()
                },
                posts,
                Some(&reason),
            ))
            .await
        {
            Ok(halt) => halt,
            Err(_) => self
                .abandon(claim, &reason)
                .await
                .map_or_else(Halt::Store, |()| Halt::Ended),
        }
    }

    /// An error says why the run cannot be worked on at all.
    async fn guarded(
        &self,
        work: impl Future<Output = Result<Halt, StoreError>>,
    ) -> Result<Halt, String> {
        match AssertUnwindSafe(Box::pin(work)).catch_unwind().await {
            Ok(Err(error @ StoreError::Unreadable(_))) => Err(error.to_string()),
            Ok(halt) => Ok(halt.unwrap_or_else(Halt::Store)),
            Err(panic) => {
                let text = panic
                    .downcast_ref::<String>()
                    .map(String::as_str)
                    .or(panic.downcast_ref::<&str>().copied());
                Err(format!(
                    "the worker panicked: {}",
                    self.workplace
                        .decider
                        .secrets
                        .mask(text.unwrap_or_default())
                ))
            }
        }
    }

    /// With a `failure`, the run is to end for that reason.
    async fn attempt(
        &self,
        claim: Claim,
        posts: Receiver<RunId>,
        failure: Option<&str>,
    ) -> Result<Halt, StoreError> {
        let (decider, id) = (&self.workplace.decider, claim.row.id);
        let state = loop {
            match decider.read(|facts, _| journal::state(id, facts)).await {
                Err(StoreError::Failing(_)) if !self.stop.is_cancelled() => {
                    decider.pause_for_store().await
                }
                state => break state?,
            }
        };
        let interrupts = Interrupts::new(decider.store.clone(), self.stop.clone(), id, posts);
        let mut worker = Worker::new(
            Run::new(claim, state),
            self.workplace.clone(),
            self.isolation.clone(),
            interrupts,
            self.stop.clone(),
        );
        if let Some(reason) = failure {
            worker
                .decide(Urgency::MustFinish, |_, _, _, env| {
                    Ok(step::crashed(reason, env))
                })
                .await?;
        }
        let halt = worker.work().await;
        if let Err(StoreError::Failing(_)) = halt {
            // The lease would otherwise last as long as the process.
            return worker.release().await.map(|_| Halt::Released);
        }
        log_ending(&worker.run);
        halt
    }

    /// Ends a run whose journal cannot even be read.
    async fn abandon(&self, mut claim: Claim, reason: &str) -> Result<(), StoreError> {
        let Workplace {
            decider,
            reloads,
            observer,
            ..
        } = self.workplace.clone();
        let (policy, mut facts) = (&reloads.latest().policy, Facts::default());
        let committer = Committer {
            decider: decider.clone(),
            observer,
            stop: self.stop.clone(),
        };
        claim.row = decider.store.run(claim.row.id).await?.unwrap_or(claim.row);
        loop {
            let abandon = |facts: &Facts, env: &nightdesk_core::env::Env| {
                step::abandon(&claim, reason, policy, facts, env)
            };
            let (mut run, step) = decider.resolve(&mut facts, &abandon).await?;
            if committer
                .commit(&mut run, step, decider.clock.now(), &mut facts)
                .await?
                .is_some()
            {
                log_ending(&run);
                return Ok(());
            }
        }
    }
}

fn log_ending(run: &Run) {
    if let Some(ending) = &run.state.attempt.ending {
        let (status, reason) = (Status::from(ending.outcome), &ending.reason);
        tracing::info!(run = %run.row.id, trigger = run.row.trigger, %status, reason, "run ended");
    }
}
