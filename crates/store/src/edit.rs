//! What each operation means, for every back end. An edit reads a [`StoredState`] and writes nothing:
//! it ends in [`Changes`], or in a refusal that leaves no trace.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use nightdesk_core::id::RunId;
use nightdesk_core::store::{
    Claim, Commit, Delivery, DeliveryId, Holder, Json, Key, Lease, NewRun, Op, RunRow, Status,
    StoreError, Turn,
};
use nightdesk_core::usage::Usage;
use nightdesk_host::store::{Item, SavedRun};

use crate::changes::{Change, Changes};
use crate::stored::{Document, EXPIRED, Result};

/// The stored state, which nobody else changes during the edit.
pub(super) trait StoredState {
    fn run(&self, id: RunId) -> Result<Option<SavedRun>>;
    fn document(&self, key: &Key) -> Result<Option<Document>>;
    fn delivery(&self, id: &DeliveryId) -> Result<Option<Delivery>>;
    fn parked_on(&self, signal: &Key) -> Vec<RunId>;
    /// Whether no other run is ahead of this one in its thread.
    fn has_turn(&self, run: &SavedRun) -> bool;
    /// Greater than every `place` and `ready` in use.
    fn next_number(&mut self) -> u64;
}

/// Why a lease ends without its holder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LeaseEnd {
    Crash,
    Orderly,
}

pub(super) struct Edit<'a> {
    stored: &'a mut dyn StoredState,
    now: Timestamp,
    changes: Changes,
}

impl<'a> Edit<'a> {
    pub fn new(stored: &'a mut dyn StoredState, now: Timestamp) -> Self {
        Self {
            stored,
            now,
            changes: Changes::default(),
        }
    }

    pub fn into_changes(mut self) -> Changes {
        self.changes.drop_unchanged();
        self.changes
    }

    pub fn commit(&mut self, commit: Commit) -> Result<()> {
        if let Some(lease) = commit.lease
            && !self.holds(lease)?
        {
            return Err(StoreError::LeaseLost);
        }
        let leased = commit.lease.map(|lease| lease.run);
        let mut ops = commit.ops.into_iter();
        ops.try_for_each(|op| self.apply(op, leased))?;
        self.check_holds()
    }

    /// Makes sure that `prune` will come to every new blob: through its run, or through a hold.
    /// This comes last, so that blobs, holds and their runs may be in any order in a commit.
    fn check_holds(&mut self) -> Result<()> {
        let mut unheld = BTreeSet::from_iter(self.changes.blobs.keys().map(|(owner, _)| *owner));
        for (owner, by) in self.changes.holds.clone() {
            unheld.remove(&owner);
            if let Holder::Run(holder) = by {
                self.run(holder)?;
            }
        }
        for owner in unheld {
            if self.slot(owner)?.is_none() {
                self.changes.holds.insert((owner, EXPIRED));
            }
        }
        Ok(())
    }

    pub fn wake_if_due(&mut self, id: RunId) -> Result<()> {
        let now = self.now;
        if self.slot(id)?.as_ref().is_some_and(|run| run.is_due(now)) {
            self.queue(id)?;
        }
        Ok(())
    }

    pub fn claim(&mut self, id: RunId, turn: Turn) -> Result<Option<Claim>> {
        let Some(run) = self.slot(id)?.clone() else {
            return Ok(None);
        };
        let is_free = matches!(run.row.status, Status::Queued | Status::Waiting);
        let is_due = run.row.status == Status::Queued || run.is_due(self.now);
        if !is_free || turn == Turn::Respect && !(is_due && self.stored.has_turn(&run)) {
            return Ok(None);
        }
        if run.row.status == Status::Waiting {
            self.queue(id)?;
        }
        let run = self.run(id)?;
        run.row.status = Status::Running;
        run.claims += 1;
        Ok(run.lease().map(|lease| Claim {
            lease,
            row: run.row.clone(),
            has_posts: !run.inbox.is_empty(),
        }))
    }

    /// Queues the run again, ahead of those that came after it, if the lease still holds.
    pub fn revoke(&mut self, lease: Lease, end: LeaseEnd) -> Result<()> {
        if self.holds(lease)? {
            let row = &mut self.run(lease.run)?.row;
            row.status = Status::Queued;
            row.crashes += u32::from(end == LeaseEnd::Crash);
        }
        Ok(())
    }

    pub fn import(&mut self, item: Item) -> Result<()> {
        match item {
            Item::Run(run) => self.add(run)?,
            Item::Record { run, index, value } => self.changes.records.push((run, index, value)),
            Item::Message { run, index, value } => {
                self.changes.messages.insert((run, index), Some(value));
            }
            Item::Blob { run, name, content } => {
                self.changes.blobs.insert((run, name), content);
            }
            Item::Hold { owner, by } => self.apply(Op::Hold { owner, by }, None)?,
            Item::Delivery(delivery) => self.apply(Op::PutDelivery(delivery), None)?,
            Item::Document {
                key,
                value,
                expires,
            } => *self.document(key)? = Some(Document::new(value, expires)),
        }
        Ok(())
    }

    fn apply(&mut self, op: Op, leased: Option<RunId>) -> Result<()> {
        let leased = || leased.ok_or(StoreError::LeaseLost);
        match op {
            Op::Enqueue(new) => self.enqueue(new)?,
            Op::PassTurn(heir) => self.run(heir)?.place = self.run(leased()?)?.place,
            Op::Append(record) => self.append(leased()?, record)?,
            Op::Progress(usage) => {
                let row = &mut self.run(leased()?)?.row;
                (row.usage, row.crashes) = (usage, 0);
            }
            Op::Consume(count) => self.consume(leased()?, count)?,
            Op::Park {
                until,
                signal,
                reason,
            } => {
                let run = self.stop(leased()?, Status::Waiting, reason)?;
                (run.until, run.signal) = (until, signal);
            }
            Op::Finish { outcome, reason } => {
                let now = self.now;
                let run = self.stop(leased()?, outcome.into(), reason)?;
                (run.row.ended, run.place) = (Some(now), None);
            }
            Op::Release => self.release(leased()?)?,
            Op::Post { run, message } => self.post(run, message)?,
            Op::Reopen { run, record } => self.reopen(run, record)?,
            Op::Describe { run, keywords } => self.run(run)?.row.keywords = Some(keywords.into()),
            Op::Rewrite { run, index, record } => {
                if self
                    .slot(run)?
                    .as_ref()
                    .is_some_and(|run| index < run.row.records)
                {
                    self.changes.rewritten.insert((run, index), record);
                }
            }
            Op::Signal(signal) => self.signal(&signal)?,
            Op::PutDelivery(delivery) => {
                let id = delivery.id.clone();
                self.changes.unclaimed.insert(id.clone());
                *self.delivery(id)? = Some(delivery);
            }
            Op::PartsSent { id, parts } => {
                if let Some(delivery) = self.delivery(id)? {
                    delivery.parts_sent = parts;
                }
            }
            Op::DropDelivery(id) => {
                self.changes.unclaimed.insert(id.clone());
                *self.delivery(id)? = None;
            }
            Op::PutBlob { run, name, content } => {
                self.changes.blobs.insert((run, name), content);
            }
            Op::Hold { owner, by } => {
                if by != Holder::Run(owner) {
                    self.changes.holds.insert((owner, by));
                }
            }
            Op::Put {
                key,
                value,
                expires,
            } => *self.document(key)? = Some(Document::new(value, expires)),
            Op::Delete(key) => *self.document(key)? = None,
            Op::Expect { key, value } => {
                if self.live(&key)?.map(|found| &found.value) != value.as_ref() {
                    return Err(StoreError::Conflict(key));
                }
            }
            Op::Count {
                key,
                by,
                limit,
                expires,
            } => self.count(key, by, limit, expires)?,
        }
        Ok(())
    }

    fn enqueue(&mut self, new: NewRun) -> Result<()> {
        let until = new.not_before.filter(|time| *time > self.now);
        self.add(SavedRun {
            row: RunRow {
                id: new.id,
                agent: new.agent,
                trigger: new.trigger,
                thread: new.thread,
                parent: new.parent,
                title: new.title,
                is_dry: new.is_dry,
                status: Status::Waiting,
                reason: None,
                usage: Usage::default(),
                records: 0,
                crashes: 0,
                created: self.now,
                ended: None,
                keywords: None,
            },
            place: None,
            ready: 0,
            until,
            signal: None,
            inbox: 0..0,
            claims: 0,
        })?;
        if until.is_none() {
            self.queue(new.id)?;
        }
        let mut records = new.records.into_iter();
        records.try_for_each(|record| self.append(new.id, record))
    }

    fn add(&mut self, run: SavedRun) -> Result<()> {
        let id = run.row.id;
        match self.slot(id)?.replace(run) {
            Some(_) => Err(StoreError::Conflict(Key::new("run").and(id))),
            None => Ok(()),
        }
    }

    fn queue(&mut self, id: RunId) -> Result<()> {
        let number = self.stored.next_number();
        let run = self.run(id)?;
        (run.row.status, run.row.reason, run.row.ended) = (Status::Queued, None, None);
        (run.until, run.signal) = (None, None);
        run.ready = number;
        run.place.get_or_insert(number);
        Ok(())
    }

    fn release(&mut self, id: RunId) -> Result<()> {
        let status = &mut self.run(id)?.row.status;
        if *status != Status::Running {
            // An earlier operation of the commit has taken it out of the queue.
            return self.queue(id);
        }
        *status = Status::Queued;
        Ok(())
    }

    fn stop(&mut self, id: RunId, status: Status, reason: String) -> Result<&mut SavedRun> {
        let run = self.run(id)?;
        if !run.inbox.is_empty() {
            return Err(StoreError::InboxNotEmpty);
        }
        (run.row.status, run.row.reason) = (status, Some(reason));
        Ok(run)
    }

    fn append(&mut self, id: RunId, record: Json) -> Result<()> {
        let row = &mut self.run(id)?.row;
        let index = row.records;
        row.records += 1;
        self.changes.records.push((id, index, record));
        Ok(())
    }

    fn consume(&mut self, id: RunId, count: usize) -> Result<()> {
        let inbox = &mut self.run(id)?.inbox;
        let read: Vec<_> = inbox.take(count).map(|index| ((id, index), None)).collect();
        self.changes.messages.extend(read);
        Ok(())
    }

    fn post(&mut self, id: RunId, message: Json) -> Result<()> {
        let run = self.run(id)?;
        let (index, status) = (run.inbox.end, run.row.status);
        if status.has_ended() {
            return Err(StoreError::Ended(id));
        }
        run.inbox.end += 1;
        self.changes.messages.insert((id, index), Some(message));
        if status == Status::Waiting {
            self.queue(id)?;
        }
        Ok(())
    }

    fn reopen(&mut self, id: RunId, record: Json) -> Result<()> {
        let row = &mut self.run(id)?.row;
        if !row.status.has_ended() {
            return Err(StoreError::NotEnded(id));
        }
        row.crashes = 0;
        self.queue(id)?;
        self.append(id, record)
    }

    fn signal(&mut self, signal: &Key) -> Result<()> {
        let mut candidates = self.stored.parked_on(signal);
        candidates.extend(self.changes.runs.keys());
        for id in candidates {
            let run = self.slot(id)?.as_ref();
            if run.is_some_and(|run| run.signal.as_ref() == Some(signal)) {
                self.queue(id)?;
            }
        }
        Ok(())
    }

    fn count(
        &mut self,
        key: Key,
        by: i64,
        limit: Option<i64>,
        expires: Option<Timestamp>,
    ) -> Result<()> {
        let (count, had_expiry) = match self.live(&key)? {
            Some(counter) => (counter.value.parse::<i64>()?, counter.expires),
            None => (0, None),
        };
        let sum = count.saturating_add(by);
        if by > 0 && limit.is_some_and(|limit| sum > limit) {
            return Err(StoreError::OverLimit(key));
        }
        let mut counter = Document::new(Json::of(&sum), expires);
        counter.expires = counter.expires.or(had_expiry);
        *self.document(key)? = Some(counter);
        Ok(())
    }

    fn holds(&mut self, lease: Lease) -> Result<bool> {
        Ok(self.slot(lease.run)?.as_ref().and_then(SavedRun::lease) == Some(lease))
    }

    fn run(&mut self, id: RunId) -> Result<&mut SavedRun> {
        self.slot(id)?.as_mut().ok_or(StoreError::NoSuchRun(id))
    }

    fn live(&mut self, key: &Key) -> Result<Option<&Document>> {
        let now = self.now;
        let document = self.document(key.clone())?.as_ref();
        Ok(document.filter(|document| document.is_live(now)))
    }

    fn slot(&mut self, id: RunId) -> Result<&mut Option<SavedRun>> {
        staged(&mut self.changes.runs, id, |id| self.stored.run(*id))
    }

    fn document(&mut self, key: Key) -> Result<&mut Option<Document>> {
        staged(&mut self.changes.documents, key, |key| {
            self.stored.document(key)
        })
    }

    fn delivery(&mut self, id: DeliveryId) -> Result<&mut Option<Delivery>> {
        staged(&mut self.changes.deliveries, id, |id| {
            self.stored.delivery(id)
        })
    }
}

/// The edit's own copy of a thing, which is loaded when first needed.
fn staged<K: Ord, T: Clone>(
    changes: &mut BTreeMap<K, Change<T>>,
    key: K,
    load: impl FnOnce(&K) -> Result<Option<T>>,
) -> Result<&mut Option<T>> {
    let change = match changes.entry(key) {
        Entry::Occupied(entry) => entry.into_mut(),
        Entry::Vacant(entry) => {
            let stored = load(entry.key())?;
            entry.insert(Change::none(stored))
        }
    };
    Ok(&mut change.after)
}
