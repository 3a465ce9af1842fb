//! The daemon's side of a trigger's [`Intake`].

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use jiff::Timestamp;
use nightdesk_core::chat::{ChatReply, Press, Pressed};
use nightdesk_core::id::RunId;
use nightdesk_core::intake::bookkeeping::{self, Rejection};
use nightdesk_core::intake::{self, Incoming, TriggerHealth, busy, chat, put_off, renames};
use nightdesk_core::outbox::{RunView, caller};
use nightdesk_core::policy::{Policy, TriggerPolicy};
use nightdesk_core::store::{DeliveryFilter, Op, StoreError};
use nightdesk_core::submission::{
    Dedupe, Ended, Health, Likeness, Receipt, Reply, Response, Submission,
};
use nightdesk_core::{keys, run::Mode};
use nightdesk_host::intake::{Intake, IntakeError, RunResult};
use nightdesk_host::task;
use serde_json::Value;

use crate::{Decider, Reloads};

/// A backlog with this much room is not counted again for a second.
const AMPLE_ROOM: u64 = 20_000;
const ITEMS_PER_COMMIT: usize = 1_000;

/// There is one for each trigger, which outlasts reloads.
pub struct TriggerIntake {
    trigger: String,
    decider: Arc<Decider>,
    reloads: Reloads,
    /// What this node has seen. It is stored now and then, so that a contact costs no write.
    health: Mutex<TriggerHealth>,
    has_room_until: Mutex<Instant>,
}

impl TriggerIntake {
    pub fn new(trigger: &str, decider: Arc<Decider>, reloads: Reloads) -> Self {
        Self {
            trigger: trigger.to_owned(),
            decider,
            reloads,
            health: Mutex::default(),
            has_room_until: Mutex::new(Instant::now()),
        }
    }

    /// Starts a run by hand.
    pub async fn fire(
        &self,
        submission: Submission,
        mode: Mode,
        by: Option<String>,
    ) -> Result<Receipt, StoreError> {
        let policy = self.policy();
        let (trigger, mut incoming) = self.incoming(submission, &policy, !mode.is_test()).await?;
        incoming.by = by;
        self.decider
            .transact(|facts, env| intake::fire(&incoming, trigger, mode, &policy, facts, env))
            .await
    }

    /// What all nodes know of the trigger.
    pub async fn health(&self) -> Result<TriggerHealth, StoreError> {
        let own = lock(&self.health).clone();
        self.decider
            .read(|facts, _| own.with_stored(&self.trigger, facts))
            .await
    }

    /// Stores its health, and raises the alerts that are due.
    pub async fn review(&self) -> Result<(), StoreError> {
        let (own, policy) = (lock(&self.health).clone(), self.policy());
        if policy
            .triggers
            .get(&self.trigger)
            .is_some_and(|it| !it.precheck.is_empty())
        {
            self.decider
                .apply(|facts, _| put_off::mark_ended(facts))
                .await?;
        }
        self.decider
            .apply(|facts, env| own.review(&self.trigger, &policy, facts, env))
            .await
    }

    fn policy(&self) -> Arc<Policy> {
        self.reloads.latest().policy.clone()
    }

    async fn incoming<'a>(
        &self,
        submission: Submission,
        policy: &'a Arc<Policy>,
        has_history: bool,
    ) -> Result<(&'a TriggerPolicy, Incoming), StoreError> {
        let gone = || StoreError::Unreadable("the trigger has just left the config".to_owned());
        let trigger = policy.triggers.get(&self.trigger).ok_or_else(gone)?;
        let mut incoming = Incoming::new(submission, trigger, policy, &self.decider.secrets);
        if !(has_history && incoming.has_quote()) {
            return Ok((trigger, incoming));
        }
        let earlier = self
            .decider
            .read(|facts, _| intake::earlier_texts(&incoming, trigger, policy, facts))
            .await?;
        let (policy, secrets) = (policy.clone(), self.decider.secrets.clone());
        let compared = task::spawn_blocking(move || {
            incoming.drop_known_quote(&earlier, &policy, &secrets);
            incoming
        });
        Ok((
            trigger,
            compared
                .await
                .map_err(|panic| StoreError::Unreadable(panic.to_string()))?,
        ))
    }

    async fn has_room(&self, limit: u64) -> Result<bool, StoreError> {
        if Instant::now() < *lock(&self.has_room_until) {
            return Ok(true);
        }
        let room = limit.saturating_sub(self.decider.store.unfinished(None).await?);
        if room >= AMPLE_ROOM {
            *lock(&self.has_room_until) = Instant::now() + Duration::from_secs(1);
        }
        Ok(room > 0)
    }

    async fn admit(&self, submission: Submission) -> Result<Option<Receipt>, StoreError> {
        let policy = self.policy();
        let has_room = self.has_room(policy.daemon.backlog).await?;
        let (trigger, incoming) = self.incoming(submission, &policy, true).await?;
        self.decider
            .transact(|facts, env| intake::admit(&incoming, trigger, has_room, &policy, facts, env))
            .await
    }

    async fn write(&self, mut ops: Vec<Op>, cursor: Option<Value>) -> Result<(), IntakeError> {
        ops.extend(bookkeeping::move_cursor(&self.trigger, cursor.as_ref()));
        Ok(self.decider.write(ops).await?)
    }

    fn log(&self, rejection: &Rejection) {
        tracing::info!(
            trigger = self.trigger,
            reason = rejection.reason,
            "no run started"
        );
    }
}

#[async_trait]
impl Intake for TriggerIntake {
    async fn submit(&self, submission: Submission) -> Result<Receipt, IntakeError> {
        lock(&self.health).heard(self.decider.clock.now());
        let admitted = self
            .admit(submission)
            .await
            .inspect_err(|error| self.decider.note_store(Some(error)));
        admitted?.ok_or(IntakeError::BacklogFull)
    }

    async fn is_settled(&self, submission: Submission) -> Result<bool, IntakeError> {
        let policy = self.policy();
        let (trigger, incoming) = self.incoming(submission, &policy, false).await?;
        let read = (self.decider)
            .read(|facts, env| intake::is_settled(&incoming, trigger, &policy, facts, env));
        Ok(read.await?)
    }

    async fn leave_alone(&self, items: &[Dedupe]) -> Result<(), IntakeError> {
        for items in items.chunks(ITEMS_PER_COMMIT) {
            self.decider
                .apply(|facts, env| intake::leave_alone(&self.trigger, items, facts, env))
                .await?;
        }
        Ok(())
    }

    async fn result(&self, mut run: RunId) -> Result<RunResult, IntakeError> {
        let (store, policy) = (&self.decider.store, self.policy());
        while let Some(row) = store.run(run).await? {
            if !row.status.has_ended() {
                return Ok(RunResult::Pending);
            }
            let last = store.journal(run, row.records.saturating_sub(1)).await?;
            let view = RunView::with_last(&row, last.first());
            let Some(next) = view.continued_in else {
                let read =
                    (self.decider).read(|facts, _| caller::view(view.clone(), &policy, facts));
                return Ok(RunResult::Ended(Box::new(read.await?)));
            };
            run = next;
        }
        Ok(RunResult::Gone)
    }

    async fn reject(&self, reason: &str, cursor: Option<Value>) -> Result<(), IntakeError> {
        let env = self.decider.env();
        let rejection = Rejection::new(reason, &env);
        self.log(&rejection);
        self.write(vec![rejection.store(&self.trigger, &env)], cursor)
            .await
    }

    async fn turn_away(&self, reason: &str, cursor: Option<Value>) -> Result<(), IntakeError> {
        let env = self.decider.env();
        let rejection = Rejection::new(reason, &env);
        self.log(&rejection);
        self.write(
            vec![
                rejection.store(&self.trigger, &env),
                rejection.alert(&self.trigger, &env),
            ],
            cursor,
        )
        .await
    }

    async fn respond(&self, response: Response, cursor: Option<Value>) -> Result<(), IntakeError> {
        let policy = self.policy();
        let responded = self.decider.transact(|facts, env| {
            let mut change = intake::respond(&self.trigger, &response, &policy, facts, env)?;
            change
                .ops
                .extend(bookkeeping::move_cursor(&self.trigger, cursor.as_ref()));
            Ok(change)
        });
        responded.await?.inspect(|rejection| self.log(rejection));
        Ok(())
    }

    async fn reply(&self, reply: ChatReply) -> Result<bool, IntakeError> {
        let policy = self.policy();
        Ok(self
            .decider
            .transact(|facts, env| chat::reply(&self.trigger, &reply, &policy, facts, env))
            .await?)
    }

    async fn press(&self, press: Press) -> Result<Pressed, IntakeError> {
        let policy = self.policy();
        Ok(self
            .decider
            .transact(|facts, env| chat::press(&self.trigger, &press, &policy, facts, env))
            .await?)
    }

    async fn cursor(
        &self,
        likeness: &(dyn for<'a> Fn(&'a Value) -> Likeness + Sync),
    ) -> Result<Option<Value>, IntakeError> {
        let policy = self.policy();
        Ok(self
            .decider
            .transact(|facts, env| renames::cursor(&self.trigger, likeness, &policy, facts, env))
            .await?)
    }

    async fn move_cursor(&self, cursor: Value) -> Result<(), IntakeError> {
        self.write(Vec::new(), Some(cursor)).await
    }

    async fn restored(&self) -> Result<Option<Timestamp>, IntakeError> {
        Ok(self.decider.store.document(&keys::restored()).await?)
    }

    async fn is_busy(&self) -> Result<bool, IntakeError> {
        let policy = self.policy();
        Ok(self
            .decider
            .read(|facts, env| busy::is_busy(&self.trigger, &policy, facts, env))
            .await?)
    }

    async fn ended(&self) -> Result<Vec<Ended>, IntakeError> {
        let store = &self.decider.store;
        let mut all: Vec<Ended> = store.documents(&keys::endings(&self.trigger), 200).await?;
        for ended in &mut all {
            if let Reply::Pending(id) = &ended.reply {
                let filter = DeliveryFilter {
                    id: Some(id.clone()),
                    limit: 1,
                    ..DeliveryFilter::default()
                };
                ended.learn(store.deliveries(&filter).await?.first());
            }
        }
        Ok(all)
    }

    async fn acknowledge(&self, ended: &Ended) -> Result<(), IntakeError> {
        self.write(bookkeeping::acknowledge(&self.trigger, ended), None)
            .await
    }

    async fn report(&self, health: Health) {
        let has_changed = lock(&self.health).report(health, &self.decider.env());
        if has_changed {
            // If the store fails, the next regular review makes up for it.
            let _ = self.review().await;
        }
    }

    async fn alert(&self, text: &str) -> Result<(), IntakeError> {
        self.write(
            bookkeeping::alert(&self.trigger, text, &self.decider.env()),
            None,
        )
        .await
    }
}

fn lock<T>(value: &Mutex<T>) -> MutexGuard<'_, T> {
    value.lock().unwrap_or_else(PoisonError::into_inner)
}
