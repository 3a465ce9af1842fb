//! One run, from its claim until it waits or ends.
//!
//! Records gather in memory and are saved together, always before anything acts on the world.

use std::sync::Arc;

use bytes::Bytes;
use jiff::Timestamp;
use nightdesk_core::id::RunId;
use nightdesk_core::keys;
use nightdesk_core::run::{
    Action, Audience, Ending, Entry, Mode, Omission, Post, Record, State, next,
};
use nightdesk_core::store::{Claim, Commit, DeliveryId, Json, Key, Lease, Op, RunRow, StoreError};
use nightdesk_models::ModelConfig;
use tokio::sync::{OwnedRwLockReadGuard, OwnedRwLockWriteGuard};

use super::Crew;
use super::interrupt::Interrupts;
use super::pool::STORE_RETRY;
use super::spending::Tally;
use crate::config::{AgentConfig, TriggerConfig};
use crate::desk::{Desk, Parts};
use crate::intake;

/// Why a worker has let go of a run.
#[derive(Clone, Debug, PartialEq)]
pub enum Halt {
    Parked(Option<Timestamp>),
    Ended,
    Released,
    Store(StoreError),
}

impl From<StoreError> for Halt {
    fn from(error: StoreError) -> Self {
        Self::Store(error)
    }
}

pub(super) type Flow<T = ()> = Result<T, Halt>;

pub(super) enum Floor {
    Unclaimed,
    Shared { _guard: OwnedRwLockReadGuard<()> },
    Alone(OwnedRwLockWriteGuard<()>),
}

pub(super) struct Session {
    pub crew: Crew,
    pub desk: Arc<Desk>,
    pub parts: Arc<Parts>,
    pub row: RunRow,
    pub state: State,
    pub interrupts: Interrupts,
    pub floor: Floor,
    pub tally: Tally,
    /// How many of the conversation's cut texts are in their files.
    pub saved_texts: usize,
    lease: Lease,
    unsaved: Vec<Op>,
    /// How many inbox messages `unsaved` consumes.
    unsaved_posts: usize,
    has_progressed: bool,
}

impl Session {
    pub async fn work(crew: Crew, claim: Claim, verdict: Option<Ending>) -> Halt {
        let interrupts = Interrupts::new(crew.clone(), claim.row.id);
        let mut state = loop {
            match crew.desk.store.journal(claim.row.id, 0).await {
                Err(StoreError::Failing(_)) if !crew.stop.is_cancelled() => {
                    crew.desk.environment.clock.sleep(STORE_RETRY).await
                }
                journal => match journal.and_then(|journal| State::read(claim.row.id, &journal)) {
                    Ok(state) => break state,
                    Err(error) => return error.into(),
                },
            }
        };
        if state.arrival.audience.is_none() && state.audience == Audience::default() {
            state.audience = intake::audience(&state.arrival.event, claim.row.thread.as_ref());
        }
        let mut session = Self {
            desk: crew.desk.clone(),
            parts: crew.desk.parts(),
            crew,
            row: claim.row,
            state,
            interrupts,
            floor: Floor::Unclaimed,
            tally: Tally::default(),
            saved_texts: 0,
            lease: claim.lease,
            unsaved: Vec::new(),
            unsaved_posts: 0,
            has_progressed: false,
        };
        if let Some(verdict) = verdict {
            session.decide(verdict);
        }
        let mut flow = session.read_inbox().await;
        while flow.is_ok() {
            flow = session.step().await;
        }
        match flow {
            Err(Halt::Store(error @ StoreError::Failing(_))) => {
                session.desk.note_store(Some(&error));
                session.desk.environment.clock.sleep(STORE_RETRY).await;
                session.release().await
            }
            flow => flow.err().unwrap_or(Halt::Released),
        }
    }

    async fn step(&mut self) -> Flow {
        self.parts = self.desk.parts();
        if self.trigger_config().is_none()
            && let Some(name) =
                intake::new_name(&self.desk, &self.row, self.state.lineage.root).await?
        {
            self.row.trigger = name;
        }
        if self.interrupts.take_ring() {
            self.read_inbox().await?;
        }
        let agent = self.parts.agents.get(&self.row.agent).cloned();
        let agent = agent.filter(|_| !self.crew.stop.is_cancelled());
        let action = next(&self.state, self.desk.now());
        let acts = matches!(action, Action::Ask(_) | Action::Call | Action::Check);
        if acts && !matches!(self.floor, Floor::Unclaimed) && !self.is_unpaused().await? {
            return Ok(());
        }
        match (action, agent) {
            (Action::Record(record), _) => {
                if let Record::Stepped { step, .. } = record {
                    self.leave_out(self.state.steps_left_out(Some(step)));
                }
                self.record(record);
            }
            (Action::WriteOff, _) => self.write_off(),
            (Action::Withdraw, _) => self.close_request("a further message came"),
            (Action::Exhaust(ending), _) => self.exhaust(ending),
            (Action::End(ending), _) => self.end(ending).await?,
            (Action::Sleep { until, reason }, _) => {
                self.park(Some(until), None, reason, []).await?
            }
            (Action::AwaitPerson, _) => self.await_person().await?,
            (Action::AwaitChildren, _) => self.await_children().await?,
            (Action::Rest, _) => {
                return Err(
                    StoreError::Unreadable("the run's journal has ended".to_owned()).into(),
                );
            }
            (_, None) => return Err(self.release().await),
            _ if matches!(self.floor, Floor::Unclaimed) => self.admit().await?,
            (Action::Begin, Some(agent)) => self.begin(&agent).await?,
            (Action::Ask(purpose), Some(_)) => self.ask(purpose).await?,
            (Action::Compact(compaction), _) => self.compact(compaction).await,
            (Action::Call, Some(agent)) => self.call(&agent).await?,
            (Action::Check, Some(agent)) => self.check(&agent).await?,
            (Action::Review(answer), _) => self.review_answer(&answer),
        }
        Ok(())
    }

    pub fn agent_config(&self) -> Option<&AgentConfig> {
        self.parts.config.agents.get(&self.row.agent)
    }

    /// The agent's model, unless the run is a fork with another.
    pub fn model_name(&self) -> Option<&str> {
        let fork = self.state.arrival.fork.as_ref();
        fork.and_then(|fork| fork.model.as_deref())
            .or_else(|| self.agent_config()?.model())
    }

    pub fn model_config(&self) -> Option<&ModelConfig> {
        self.parts.config.models.get(self.model_name()?)
    }

    pub fn trigger_config(&self) -> Option<&TriggerConfig> {
        self.parts.config.triggers.get(&self.row.trigger)
    }

    pub fn is_dry(&self) -> bool {
        self.state.arrival.mode == Mode::Dry
    }

    pub fn mask(&self, text: &str) -> String {
        self.desk.environment.secrets.mask(text).into_owned()
    }

    pub fn record(&mut self, record: Record) {
        self.has_progressed |= matches!(
            record,
            Record::Replied { .. } | Record::CallFinished(_) | Record::Returned(_)
        );
        let entry = Entry {
            at: self.desk.now(),
            record,
        };
        self.unsaved.push(Op::Append(Json::of(&entry)));
        self.apply(entry);
    }

    fn apply(&mut self, entry: Entry) {
        self.desk.telemetry.observe(&self.row, &entry);
        self.state.apply(entry);
    }

    pub fn decide(&mut self, mut ending: Ending) {
        self.desk
            .environment
            .secrets
            .mask_in_place(&mut ending.reason);
        self.record(Record::Decided(ending));
    }

    /// Notes each omission, unless an earlier try at the same step has.
    pub fn leave_out(&mut self, omissions: impl IntoIterator<Item = Omission>) {
        for omission in omissions {
            if !self.state.left_out.contains(&omission) {
                self.record(Record::LeftOut(omission));
            }
        }
    }

    /// Adds writes to the next commit.
    pub fn stage(&mut self, ops: impl IntoIterator<Item = Op>) {
        self.unsaved.extend(ops);
    }

    pub fn has_staged_deletion(&self) -> bool {
        self.unsaved.iter().any(|op| matches!(op, Op::Delete(_)))
    }

    pub fn staged_blob(&self, wanted: &str) -> Option<Bytes> {
        self.unsaved.iter().find_map(|op| match op {
            Op::PutBlob { name, content, .. } if name == wanted => Some(content.clone()),
            _ => None,
        })
    }

    /// An id that is the same if the commit that it is staged for is made again.
    pub fn delivery_id(&self, index: usize) -> DeliveryId {
        DeliveryId(format!("{}-{}-{index}", self.row.id, self.state.records))
    }

    pub async fn save(&mut self) -> Flow {
        if !self.unsaved.is_empty() {
            self.commit(None, Vec::new()).await?;
        }
        Ok(())
    }

    /// Saves what has gathered, with one more record and writes that the store may refuse. If it
    /// does, those are dropped and the rest is kept for the next commit.
    pub async fn commit(
        &mut self,
        record: Option<Record>,
        more: Vec<Op>,
    ) -> Result<(), StoreError> {
        self.commit_at(self.desk.now(), record, more).await
    }

    pub async fn commit_at(
        &mut self,
        at: Timestamp,
        record: Option<Record>,
        more: Vec<Op>,
    ) -> Result<(), StoreError> {
        let entry = record.map(|record| Entry { at, record });
        let mut ops = self.unsaved.clone();
        ops.extend(entry.iter().map(|entry| Op::Append(Json::of(entry))));
        ops.extend(
            self.has_progressed
                .then_some(Op::Progress(self.state.usage)),
        );
        ops.extend(more);
        self.write(ops, self.state.records + u32::from(entry.is_some()))
            .await?;

        (self.unsaved, self.unsaved_posts) = (Vec::new(), 0);
        entry.into_iter().for_each(|entry| self.apply(entry));
        if std::mem::take(&mut self.has_progressed) {
            self.floor = match std::mem::replace(&mut self.floor, Floor::Unclaimed) {
                Floor::Alone(guard) => Floor::Shared {
                    _guard: guard.downgrade(),
                },
                other => other,
            };
        }
        Ok(())
    }

    /// Outlasts a failing store, so that a finished step is not lost with it.
    async fn write(&self, mut ops: Vec<Op>, length_after: u32) -> Result<(), StoreError> {
        let appends = ops.iter().any(|op| matches!(op, Op::Append(_)));
        loop {
            match self
                .desk
                .write(Commit::under(self.lease, ops.clone()))
                .await
            {
                Err(StoreError::Ended(gone) | StoreError::NoSuchRun(gone))
                    if ops.iter().any(|op| is_for(op, gone)) =>
                {
                    ops.retain(|op| !is_for(op, gone));
                }
                Err(error @ StoreError::Failing(_)) => {
                    if self.length_after_failure(error).await? == length_after && appends {
                        return Ok(());
                    }
                }
                outcome => return outcome,
            }
        }
    }

    /// The journal's length, which tells whether a failed commit was made after all.
    async fn length_after_failure(&self, error: StoreError) -> Result<u32, StoreError> {
        let store = &self.desk.store;
        while !self.crew.stop.is_cancelled() {
            self.desk.environment.clock.sleep(STORE_RETRY).await;
            // An empty commit waits for the one in doubt, and shows that nobody else has written since.
            match store.commit(Commit::under(self.lease, [])).await {
                Err(StoreError::Failing(_)) => continue,
                fenced => fenced?,
            }
            if let Ok(Some(row)) = store.run(self.row.id).await {
                return Ok(row.records);
            }
        }
        Err(error)
    }

    pub async fn read_inbox(&mut self) -> Flow {
        let inbox = self.desk.store.inbox(self.row.id).await?;
        for message in inbox.iter().skip(self.unsaved_posts) {
            let post: Post = message.parse()?;
            if let Err(error) = self.place_files(post.files()).await {
                self.decide(Ending::failed(format!("{error:#}")));
            }
            self.record(post.into());
            self.unsaved.push(Op::Consume(1));
            self.unsaved_posts += 1;
        }
        Ok(())
    }

    /// Returns `Ok` if there is more to do after all: a message came, or `condition` no longer holds.
    pub async fn park<const N: usize>(
        &mut self,
        until: Option<Timestamp>,
        signal: Option<Key>,
        reason: String,
        condition: [Op; N],
    ) -> Flow {
        let park = Op::Park {
            until,
            signal,
            reason,
        };
        match self
            .commit(None, condition.into_iter().chain([park]).collect())
            .await
        {
            Ok(()) => Err(Halt::Parked(until)),
            Err(StoreError::InboxNotEmpty) => self.read_inbox().await,
            Err(StoreError::Conflict(_)) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// For a signal whose cause is in memory, where no commit can check it. If the cause came
    /// before the run was parked, nobody heard the signal, so it is given again.
    pub async fn park_for_signal(
        &mut self,
        until: Option<Timestamp>,
        signal: Key,
        reason: String,
        has_come: impl FnOnce(&Self) -> bool,
    ) -> Flow {
        let flow = self.park(until, Some(signal.clone()), reason, []).await;
        if matches!(flow, Err(Halt::Parked(_))) && has_come(self) {
            self.desk.commit([Op::Signal(signal)]).await?;
        }
        flow
    }

    /// For a wait that a new config may cut short.
    pub async fn park_until_reload(&mut self, until: Option<Timestamp>, reason: String) -> Flow {
        let is_reloaded = |session: &Self| !Arc::ptr_eq(&session.parts, &session.desk.parts());
        self.park_for_signal(until, keys::config_changed(), reason, is_reloaded)
            .await
    }

    async fn release(&mut self) -> Halt {
        self.commit(None, vec![Op::Release])
            .await
            .map_or_else(Halt::Store, |()| Halt::Released)
    }
}

fn is_for(op: &Op, other: RunId) -> bool {
    matches!(op, Op::Post { run, .. } | Op::PutBlob { run, .. } if *run == other)
}

pub(super) fn millis_since(start: std::time::Instant) -> u64 {
    start.elapsed().as_millis().try_into().unwrap_or(u64::MAX)
}
