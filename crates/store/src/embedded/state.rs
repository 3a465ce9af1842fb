//! All that the writer thread owns, and how an edit changes it.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use bytes::Bytes;
use jiff::Timestamp;
use nightdesk_core::id::RunId;
use nightdesk_core::store::{
    Claims, Delivery, DeliveryId, DeliveryState, DueDeliveries, Key, Status, StoreError, Turn,
};
use nightdesk_host::clock::Clock;
use nightdesk_host::store::SavedRun;

use super::disk::{Disk, Durability};
use super::log::Write;
use super::outbox::Outbox;
use super::queue::Queue;
use super::recent::Recent;
use super::view::failing;
use super::writes::writes;
use super::{keys, values};
use crate::changes::{Changes, Notification};
use crate::edit::{Edit, LeaseEnd, StoredState};
use crate::fairness::Rotation;
use crate::stored::{Document, Result, StatusGroup, WAKE_BATCH};

/// sled cannot go on after a failed write, so commits are refused while this much is still free.
pub const RESERVE: u64 = 4 << 20;
/// sled rewrites whole pages, and so writes several times the bytes that it is given.
const WRITE_AMPLIFICATION: u64 = 4;

pub struct State {
    pub disk: Disk,
    pub queue: Queue,
    rotation: Rotation,
    pub outbox: Outbox,
    /// How many runs each status group has of each trigger.
    pub run_counts: BTreeMap<(StatusGroup, String), u64>,
    pub clock: Arc<dyn Clock>,
    pub group: Group,
    pub recent: Arc<Recent>,
    /// When a compaction last began, unless it has done its job.
    pub compaction_tried: Option<Timestamp>,
    /// The rows that each step reads, decoded.
    running: HashMap<RunId, SavedRun>,
}

/// About the writes since the last sync.
#[derive(Default)]
pub struct Group {
    pub notifications: Vec<Notification>,
    pub durability: Durability,
    /// Bytes of disk that they may still use, once that has been measured.
    room: Option<u64>,
}

impl State {
    pub fn load(disk: Disk, clock: Arc<dyn Clock>) -> Result<Self> {
        let (mut queue, mut outbox) = (Queue::default(), Outbox::default());
        let mut run_counts = BTreeMap::new();
        let view = disk.view();
        for key in view.all(&[keys::RUN_COUNT])? {
            if let Some((status_group, trigger, count)) =
                view.parsed::<(String, String, u64)>(&key)?
            {
                run_counts.insert((StatusGroup::named(&status_group), trigger), count);
            }
        }
        for (status_group, trigger) in run_counts
            .keys()
            .filter(|list| list.0 == StatusGroup::Unfinished)
        {
            view.walk(keys::under(&keys::runs_in(*status_group, trigger)), |key| {
                let id = keys::last_run(key);
                queue.update(id, view.run(id)?.as_ref());
                Ok(true)
            })?;
        }
        for list in [DeliveryState::Pending, DeliveryState::Dead].map(keys::deliveries_in) {
            view.walk(keys::under(&list), |key| {
                if let Some(delivery) = view.delivery(&keys::listed_delivery(&list, key))? {
                    outbox.insert(&delivery);
                }
                Ok(true)
            })?;
        }
        Ok(Self {
            disk,
            queue,
            rotation: Rotation::default(),
            outbox,
            run_counts,
            clock,
            group: Group::default(),
            recent: Arc::default(),
            compaction_tried: None,
            running: HashMap::new(),
        })
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    /// Stages the edit's changes, unless it is refused or the disk is full.
    pub fn edit<T>(&mut self, work: impl FnOnce(&mut Edit) -> Result<T>) -> Result<T> {
        let now = self.now();
        let mut edit = Edit::new(self, now);
        let answer = work(&mut edit)?;
        let changes = edit.into_changes();
        let mut writes = self.unpack_rewritten(&changes)?;
        writes.append(&mut self::writes(&changes));
        if !writes.is_empty() {
            let size = |(key, value): &Write| key.len() + value.as_ref().map_or(0, Bytes::len);
            self.make_room(writes.iter().map(size).sum(), RESERVE)?;
        }
        self.stage(&changes, writes);
        Ok(answer)
    }

    fn unpack_rewritten(&self, changes: &Changes) -> Result<Vec<Write>> {
        let mut writes = Vec::new();
        for id in BTreeSet::from_iter(changes.rewritten.keys().map(|(id, _)| *id)) {
            let length = self.run(id)?.map_or(0, |run| run.row.records);
            writes.extend(self.disk.view().unpacked(id, length)?);
        }
        Ok(writes)
    }

    /// Stages changes that must go through even when the disk is nearly full.
    pub fn force(&mut self, changes: &Changes) {
        self.stage(changes, writes(changes));
    }

    pub fn revoke_leases(&mut self, end: LeaseEnd) -> Result<()> {
        let mut leases = Vec::new();
        for (id, _) in self
            .queue
            .entries()
            .filter(|(_, run)| run.status == Status::Running)
        {
            leases.extend(self.run(id)?.and_then(|run| run.lease()));
        }
        let now = self.now();
        let mut edit = Edit::new(self, now);
        for lease in leases {
            edit.revoke(lease, end)?;
        }
        let changes = edit.into_changes();
        self.force(&changes);
        Ok(())
    }

    pub fn claim(&mut self, agents: &[String], max: usize) -> Result<Claims> {
        let now = self.now();
        let due: Vec<_> = self.queue.due(now).take(WAKE_BATCH).collect();
        self.edit(|edit| due.into_iter().try_for_each(|id| edit.wake_if_due(id)))?;
        let mut runs = Vec::new();
        while runs.len() < max
            && let Some(id) = self.rotation.choose(self.queue.offers(agents))
        {
            match self.edit(|edit| edit.claim(id, Turn::Respect)) {
                Ok(Some(claim)) => runs.push(claim),
                Err(error) if runs.is_empty() => return Err(error),
                // The leases given so far must reach the caller.
                _ => break,
            }
        }
        let next_due = self.queue.next_due(now);
        Ok(Claims { runs, next_due })
    }

    pub fn claim_deliveries(&mut self, channel: &str, max: usize) -> Result<DueDeliveries> {
        let now = self.now();
        let mut deliveries = Vec::new();
        while deliveries.len() < max
            && let Some(id) = self.outbox.claim(channel, now)
        {
            deliveries.extend(self.delivery(&id)?);
        }
        Ok(DueDeliveries {
            deliveries,
            next_due: self.outbox.next_due(channel, now),
        })
    }

    /// Refuses unless `bytes` can be written, with `reserve` left free.
    pub fn make_room(&mut self, bytes: usize, reserve: u64) -> Result<()> {
        let room = match self.group.room {
            Some(room) => room,
            None => {
                let free = self.disk.tree.free_space().map_err(failing)?;
                free.saturating_sub(self.disk.log.length() as u64 * WRITE_AMPLIFICATION)
            }
        };
        let needed = bytes as u64 * WRITE_AMPLIFICATION;
        if room < needed + reserve {
            let full = "the disk that holds `data_dir` is full; work resumes when there is space";
            return Err(StoreError::Failing(full.to_owned()));
        }
        self.group.room = Some(room - needed);
        Ok(())
    }

    fn stage(&mut self, changes: &Changes, writes: Vec<Write>) {
        for (key, value) in writes {
            self.disk.stage(key, value);
        }
        for (id, run) in &changes.runs {
            self.queue.update(*id, run.after.as_ref());
            match (run.after.as_ref()).filter(|run| run.row.status == Status::Running) {
                Some(run) => self.running.insert(*id, run.clone()),
                None => self.running.remove(id),
            };
        }
        for key in changes.documents.keys() {
            self.recent.forget(key);
        }
        for (id, delivery) in &changes.deliveries {
            if changes.unclaimed.contains(id) {
                self.outbox.end_claim(id);
            }
            delivery
                .before
                .iter()
                .for_each(|old| self.outbox.remove(old));
            delivery
                .after
                .iter()
                .for_each(|new| self.outbox.insert(new));
        }
        for ((status_group, trigger), by) in changes.run_counts() {
            let count = self
                .run_counts
                .entry((status_group, trigger.to_owned()))
                .or_default();
            *count = count.saturating_add_signed(by);
            let value = (*count > 0).then(|| values::row(&(status_group.name(), trigger, *count)));
            self.disk
                .stage(keys::run_count(status_group, trigger), value);
        }
        self.group.notifications.extend(changes.notifications());
    }
}

impl StoredState for State {
    fn run(&self, id: RunId) -> Result<Option<SavedRun>> {
        match self.running.get(&id) {
            Some(run) => Ok(Some(run.clone())),
            None => self.disk.view().run(id),
        }
    }

    fn document(&self, key: &Key) -> Result<Option<Document>> {
        self.disk.view().document(key)
    }

    fn delivery(&self, id: &DeliveryId) -> Result<Option<Delivery>> {
        self.disk.view().delivery(id)
    }

    fn parked_on(&self, signal: &Key) -> Vec<RunId> {
        self.queue.parked_on(signal)
    }

    fn has_turn(&self, run: &SavedRun) -> bool {
        self.queue.has_turn(run.row.id, run.row.thread.as_ref())
    }

    fn next_number(&mut self) -> u64 {
        self.queue.next_number()
    }
}
