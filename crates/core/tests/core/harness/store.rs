//! The store's contract, in memory. It refuses what the real ones refuse.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use bytes::Bytes;
use jiff::Timestamp;
use nightdesk_core::facts::{Decided, Facts, Loaded, Need, Query};
use nightdesk_core::id::RunId;
use nightdesk_core::store::{
    Claim, Commit, Delivery, DeliveryId, DeliveryState, Holder, Json, Key, Lease, NewRun, Op,
    RunRow, Status, StoreError,
};

type Result<T = ()> = std::result::Result<T, StoreError>;

/// Its large parts are shared, so that a commit can work on a copy.
#[derive(Clone, Default)]
pub struct Store {
    pub now: Timestamp,
    pub runs: BTreeMap<RunId, Rc<StoredRun>>,
    pub deliveries: Rc<BTreeMap<DeliveryId, Rc<Delivery>>>,
    pub blobs: Rc<BTreeMap<(RunId, String), Bytes>>,
    holds: Rc<BTreeSet<(RunId, Holder)>>,
    documents: Rc<BTreeMap<Key, Rc<Document>>>,
    places: u64,
}

#[derive(Clone)]
pub struct StoredRun {
    pub row: RunRow,
    pub journal: Vec<Rc<Json>>,
    pub inbox: Vec<Json>,
    pub until: Option<Timestamp>,
    signal: Option<Key>,
    /// In its thread.
    place: Option<u64>,
    claims: u64,
}

struct Document {
    value: Json,
    expires: Option<Timestamp>,
}

impl Store {
    pub fn commit(&mut self, commit: Commit) -> Result {
        let holds = |lease: Lease| {
            let run = self.runs.get(&lease.run);
            run.is_some_and(|run| run.row.status == Status::Running && run.claims == lease.token)
        };
        if commit.lease.is_some_and(|lease| !holds(lease)) {
            return Err(StoreError::LeaseLost);
        }
        let (mut edit, mut holders) = (self.clone(), Vec::new());
        for op in commit.ops {
            if let Op::Hold {
                by: Holder::Run(holder),
                ..
            } = op
            {
                holders.push(holder);
            }
            edit.apply(op, commit.lease.map(|lease| lease.run))?;
        }
        holders
            .into_iter()
            .try_for_each(|id| edit.run(id).map(drop))?;
        *self = edit;
        Ok(())
    }

    fn apply(&mut self, op: Op, leased: Option<RunId>) -> Result {
        let (leased, now) = (leased.ok_or(StoreError::LeaseLost), self.now);
        match op {
            Op::Enqueue(new) => self.enqueue(new)?,
            Op::PassTurn(heir) => self.run(heir)?.place = self.run(leased?)?.place,
            Op::Append(record) => self.append(leased?, record)?,
            Op::Progress(usage) => {
                let row = &mut self.run(leased?)?.row;
                (row.usage, row.crashes) = (usage, 0);
            }
            Op::Consume(count) => {
                let inbox = &mut self.run(leased?)?.inbox;
                inbox.drain(..count.min(inbox.len()));
            }
            Op::Park {
                until,
                signal,
                reason,
            } => {
                let run = self.stop(leased?, Status::Waiting, reason)?;
                (run.until, run.signal) = (until, signal);
            }
            Op::Finish { outcome, reason } => {
                let run = self.stop(leased?, outcome.into(), reason)?;
                (run.row.ended, run.place) = (Some(now), None);
            }
            Op::Describe { run, keywords } => self.run(run)?.row.keywords = Some(keywords.into()),
            Op::Release => self.queue(leased?)?,
            Op::Post { run: id, message } => {
                let run = self.run(id)?;
                run.inbox.push(message);
                match run.row.status {
                    Status::Waiting => self.queue(id)?,
                    status if status.has_ended() => return Err(StoreError::Ended(id)),
                    _ => {}
                }
            }
            Op::Reopen { run: id, record } => {
                let row = &mut self.run(id)?.row;
                if !row.status.has_ended() {
                    return Err(StoreError::NotEnded(id));
                }
                row.crashes = 0;
                self.queue(id)?;
                self.append(id, record)?;
            }
            Op::Rewrite { run, index, record } => {
                self.run(run)?.journal[index as usize] = record.into()
            }
            Op::Signal(signal) => self.wake(|run| run.signal.as_ref() == Some(&signal)),
            Op::PutDelivery(delivery) => {
                Rc::make_mut(&mut self.deliveries).insert(delivery.id.clone(), delivery.into());
            }
            Op::PartsSent { .. } => unreachable!("every message here has one part"),
            Op::DropDelivery(id) => drop(Rc::make_mut(&mut self.deliveries).remove(&id)),
            Op::PutBlob { run, name, content } => {
                Rc::make_mut(&mut self.blobs).insert((run, name), content);
            }
            Op::Hold { owner, by } => {
                Rc::make_mut(&mut self.holds).insert((owner, by));
            }
            Op::Put {
                key,
                value,
                expires,
            } => self.put(key, value, expires),
            Op::Delete(key) => drop(Rc::make_mut(&mut self.documents).remove(&key)),
            Op::Expect { key, value } => {
                if self.document(&key) != value.as_ref() {
                    return Err(StoreError::Conflict(key));
                }
            }
            Op::Count {
                key,
                by,
                limit,
                expires,
            } => {
                let sum = self.document(&key).map_or(Ok(0), Json::parse::<i64>)? + by;
                if by > 0 && limit.is_some_and(|limit| sum > limit) {
                    return Err(StoreError::OverLimit(key));
                }
                let expires = expires.or_else(|| self.live(&key)?.expires);
                self.put(key, Json::of(&sum), expires);
            }
        }
        Ok(())
    }

    fn enqueue(&mut self, new: NewRun) -> Result {
        let (id, until) = (new.id, new.not_before.filter(|time| *time > self.now));
        let row = RunRow {
            id,
            agent: new.agent,
            trigger: new.trigger,
            thread: new.thread,
            parent: new.parent,
            title: new.title,
            is_dry: new.is_dry,
            status: Status::Waiting,
            reason: None,
            usage: Default::default(),
            records: 0,
            crashes: 0,
            created: self.now,
            ended: None,
            keywords: None,
        };
        let run = StoredRun {
            row,
            journal: Vec::new(),
            inbox: Vec::new(),
            until,
            signal: None,
            place: None,
            claims: 0,
        };
        if self.runs.insert(id, run.into()).is_some() {
            return Err(StoreError::Conflict(Key::new("run").and(id)));
        }
        if until.is_none() {
            self.queue(id)?;
        }
        new.records
            .into_iter()
            .try_for_each(|record| self.append(id, record))
    }

    fn run(&mut self, id: RunId) -> Result<&mut StoredRun> {
        self.runs
            .get_mut(&id)
            .map(Rc::make_mut)
            .ok_or(StoreError::NoSuchRun(id))
    }

    fn append(&mut self, id: RunId, record: Json) -> Result {
        let run = self.run(id)?;
        run.row.records += 1;
        run.journal.push(record.into());
        Ok(())
    }

    fn queue(&mut self, id: RunId) -> Result {
        self.places += 1;
        let (place, run) = (self.places, self.run(id)?);
        (run.row.status, run.row.reason, run.row.ended) = (Status::Queued, None, None);
        (run.until, run.signal) = (None, None);
        run.place.get_or_insert(place);
        Ok(())
    }

    fn stop(&mut self, id: RunId, status: Status, reason: String) -> Result<&mut StoredRun> {
        let run = self.run(id)?;
        if !run.inbox.is_empty() {
            return Err(StoreError::InboxNotEmpty);
        }
        (run.row.status, run.row.reason) = (status, Some(reason));
        Ok(run)
    }

    fn wake(&mut self, is_meant: impl Fn(&StoredRun) -> bool) {
        for id in self.ids(is_meant) {
            self.queue(id).unwrap();
        }
    }

    fn put(&mut self, key: Key, value: Json, expires: Option<Timestamp>) {
        Rc::make_mut(&mut self.documents).insert(key, Document { value, expires }.into());
    }

    fn live(&self, key: &Key) -> Option<&Document> {
        let document = self.documents.get(key)?;
        document
            .expires
            .is_none_or(|time| time > self.now)
            .then_some(document)
    }

    pub fn document(&self, key: &Key) -> Option<&Json> {
        self.live(key).map(|document| &document.value)
    }

    pub fn scan(&self, prefix: &Key) -> Vec<(Key, Json)> {
        let keys = self.documents.range(prefix..).map(|(key, _)| key);
        keys.take_while(|key| key.as_str().starts_with(prefix.as_str()))
            .filter_map(|key| Some((key.clone(), self.document(key)?.clone())))
            .collect()
    }

    pub fn ids(&self, is_meant: impl Fn(&StoredRun) -> bool) -> Vec<RunId> {
        self.runs
            .values()
            .filter(|run| is_meant(run))
            .map(|run| run.row.id)
            .collect()
    }

    fn thread(&self, thread: &Key) -> Vec<RunId> {
        let mut members =
            self.ids(|run| run.place.is_some() && run.row.thread.as_ref() == Some(thread));
        members.sort_by_key(|id| self.runs[id].place);
        members
    }

    pub fn answer(&self, query: &Query) -> Loaded {
        let rows = |ids: Vec<RunId>| {
            Loaded::Rows(ids.iter().map(|id| self.runs[id].row.clone()).collect())
        };
        match query {
            Query::Document(key) => Loaded::Document(self.document(key).cloned()),
            Query::Scan(prefix, most) => {
                Loaded::Documents(self.scan(prefix).into_iter().take(*most).collect())
            }
            Query::Run(id) => rows(self.ids(|run| run.row.id == *id)),
            Query::Children(id) => rows(self.ids(|run| run.row.parent == Some(*id))),
            Query::Thread(key, most) => {
                Loaded::Ids(self.thread(key).into_iter().take(*most).collect())
            }
            Query::Journal(id) => {
                let records = self.runs.get(id).into_iter().flat_map(|run| &run.journal);
                Loaded::Texts(records.map(|record| Json::clone(record)).collect())
            }
            Query::Inbox(id) => Loaded::Texts(
                self.runs
                    .get(id)
                    .map(|run| run.inbox.clone())
                    .unwrap_or_default(),
            ),
            Query::Blob(owner, name) => {
                Loaded::Blob(self.blobs.get(&(*owner, name.clone())).cloned())
            }
            Query::Blobs(owner) => {
                let own = self.blobs.iter().filter(|((run, _), _)| run == owner);
                Loaded::Blobs(
                    own.map(|((_, name), content)| (name.clone(), content.clone()))
                        .collect(),
                )
            }
            Query::Deliveries(run) => {
                let own = self.deliveries.values().filter(|it| it.run == Some(*run));
                let mut own = Vec::from_iter(own.map(|it| Delivery::clone(it)));
                own.sort_by(|a, b| (b.created, &b.id).cmp(&(a.created, &a.id)));
                Loaded::Deliveries(own)
            }
            Query::UnfinishedAgents => {
                let rows = self.runs.values().map(|run| &run.row);
                let unfinished = rows.filter(|row| row.ended.is_none());
                Loaded::Names(unfinished.map(|row| row.agent.clone()).collect())
            }
            other => unreachable!("no decision here asks for {other:?}"),
        }
    }

    /// The runs of these agents that are due and first in their threads.
    pub fn claimable(&mut self, agents: &[String]) -> Vec<RunId> {
        let now = self.now;
        self.wake(|run| run.until.is_some_and(|time| time <= now));
        self.ids(|StoredRun { row, .. }| {
            row.status == Status::Queued
                && agents.contains(&row.agent)
                && row
                    .thread
                    .as_ref()
                    .is_none_or(|key| self.thread(key)[0] == row.id)
        })
    }

    pub fn claim(&mut self, id: RunId) -> Claim {
        let run = self.run(id).unwrap();
        (run.row.status, run.claims) = (Status::Running, run.claims + 1);
        Claim {
            lease: Lease {
                run: id,
                token: run.claims,
            },
            row: run.row.clone(),
            has_posts: !run.inbox.is_empty(),
        }
    }

    /// After a crash.
    pub fn revoke_leases(&mut self) {
        for id in self.ids(|run| run.row.status == Status::Running) {
            let row = &mut self.run(id).unwrap().row;
            (row.status, row.crashes) = (Status::Queued, row.crashes + 1);
        }
    }

    /// Removes the runs that ended before this time, and the blobs that nothing holds.
    pub fn prune(&mut self, before: Timestamp) {
        let is_unfinished = |id| {
            self.runs
                .get(&id)
                .is_some_and(|run| run.row.ended.is_none())
        };
        let is_open =
            |it: &Delivery| matches!(it.state, DeliveryState::Pending | DeliveryState::Dead);
        let unneeded = self.ids(|StoredRun { row, .. }| {
            row.ended.is_some_and(|time| time < before)
                && !row.parent.is_some_and(is_unfinished)
                && !self
                    .deliveries
                    .values()
                    .any(|it| it.run == Some(row.id) && is_open(it))
        });
        self.runs.retain(|id, _| !unneeded.contains(id));
        Rc::make_mut(&mut self.deliveries)
            .retain(|_, it| it.run.is_none_or(|id| self.runs.contains_key(&id)));
        Rc::make_mut(&mut self.holds).retain(|(_, by)| match by {
            Holder::Run(id) => self.runs.contains_key(id),
            Holder::Until(time) => *time > self.now,
        });
        Rc::make_mut(&mut self.blobs).retain(|(owner, _), _| {
            self.runs.contains_key(owner) || self.holds.iter().any(|(held, _)| held == owner)
        });
    }

    /// Runs a decision that only reads, with nothing in between.
    pub fn read<T>(&self, decide: impl Fn(&Facts) -> Decided<T>) -> Result<T> {
        let mut facts = Facts::default();
        loop {
            match decide(&facts) {
                Ok(value) => return Ok(value),
                Err(Need::Load(queries)) => self.load(queries, &mut facts),
                Err(Need::Repair(error)) => return Err(error),
                Err(Need::Do(job)) => unreachable!("only a worker can do {job:?}"),
            }
        }
    }

    pub fn load(&self, queries: Vec<Query>, facts: &mut Facts) {
        for query in queries {
            let answer = self.answer(&query);
            facts.learn(query, answer);
        }
    }
}
