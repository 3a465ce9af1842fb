//! Removes what has outlived its use.

use jiff::Timestamp;
use nightdesk_core::id::RunId;
use nightdesk_core::store::{DeliveryId, Holder, Key};
use nightdesk_host::store::SavedRun;

use super::keys;
use super::state::{RESERVE, State};
use crate::changes::{Change, Changes};
use crate::stored::{EXPIRED, PRUNE_BATCH, Result, nanos};

impl State {
    pub fn prune(&mut self, before: Timestamp) -> Result<usize> {
        Ok(self.prune_rows(before)? + self.prune_holds()?)
    }

    fn prune_rows(&mut self, before: Timestamp) -> Result<usize> {
        let view = self.disk.view();

        let mut changes = Changes::default();

        let expired = earlier(
            keys::DOCUMENT_BY_EXPIRY,
            nanos(self.now()).saturating_add(1),
        );
        for entry in view.first(expired, PRUNE_BATCH)? {
            let key = Key::from_stored(keys::text(&entry[keys::AFTER_TIME..]));
            let document = view.document(&key)?;
            changes
                .documents
                .extend(document.map(|old| (key, Change::removal(old))));
        }

        let sent = view.first(earlier(keys::SENT_WITHOUT_RUN, nanos(before)), PRUNE_BATCH)?;
        let sent = sent
            .iter()
            .map(|key| keys::listed_delivery(&[keys::SENT_WITHOUT_RUN], key));
        let deliveries = sent.collect();

        view.walk(earlier(keys::RUN_BY_END, nanos(before)), |entry| {
            let id = keys::last_run(entry);
            changes
                .runs
                .extend(self.if_unneeded(id)?.map(|old| (id, Change::removal(old))));
            Ok(changes.runs.len() < PRUNE_BATCH)
        })?;
        self.remove_with_dependents(changes, deliveries)
    }

    pub fn remove(&mut self, runs: &[RunId]) -> Result<usize> {
        let mut changes = Changes::default();
        for id in runs {
            let run = self.disk.view().run(*id)?;
            let ended = run.filter(|run| run.row.status.has_ended());
            (changes.runs).extend(ended.map(|old| (*id, Change::removal(old))));
        }
        self.remove_with_dependents(changes, Vec::new())
    }

    fn remove_with_dependents(
        &mut self,
        mut changes: Changes,
        mut deliveries: Vec<DeliveryId>,
    ) -> Result<usize> {
        let view = self.disk.view();
        let removed = changes.documents.len() + deliveries.len() + changes.runs.len();

        let mut dependents = Vec::new();
        for (id, run) in &changes.runs {
            let records = 0..run.before.as_ref().map_or(0, |run| run.row.records);
            dependents.extend(records.map(|index| keys::numbered(keys::RECORD, *id, index)));
            if view
                .first(keys::under(&keys::of_run(keys::HOLD, *id)), 1)?
                .is_empty()
            {
                dependents.extend(view.all(&keys::of_run(keys::BLOB, *id))?);
            } else {
                changes.holds.insert((*id, EXPIRED));
            }
            for entry in view.all(&keys::of_run(keys::HOLD_BY_RUN, *id))? {
                let owner = keys::last_run(&entry);
                dependents.extend(keys::hold(owner, Holder::Run(*id)));
                changes.holds.insert((owner, EXPIRED));
            }
            let list = keys::deliveries_of(*id);
            deliveries.extend(
                view.all(&list)?
                    .iter()
                    .map(|key| keys::listed_delivery(&list, key)),
            );
        }
        for id in deliveries {
            let delivery = view.delivery(&id)?;
            changes
                .deliveries
                .extend(delivery.map(|old| (id, Change::removal(old))));
        }

        if removed > 0 {
            self.make_room_to_prune()?;
        }
        self.force(&changes);
        for key in dependents {
            self.disk.stage(key, None);
        }
        Ok(removed)
    }

    /// Removes holds that have run out, and the blobs that nothing else keeps.
    fn prune_holds(&mut self) -> Result<usize> {
        let expired = earlier(keys::HOLD_BY_EXPIRY, nanos(self.now()).saturating_add(1));
        let expired = self.disk.view().first(expired, PRUNE_BATCH)?;
        for entry in &expired {
            self.make_room_to_prune()?;
            let (view, owner) = (self.disk.view(), keys::last_run(entry));
            let mut gone = Vec::from(keys::hold(owner, keys::holder(entry)));
            let holds = view.first(keys::under(&keys::of_run(keys::HOLD, owner)), 2)?;
            if holds.iter().all(|hold| gone.contains(hold)) && view.run(owner)?.is_none() {
                gone.extend(view.all(&keys::of_run(keys::BLOB, owner))?);
            }
            for key in gone {
                self.disk.stage(key, None);
            }
        }
        Ok(expired.len())
    }

    /// Pruning is how a full disk gets space back, so it may dip into the reserve.
    fn make_room_to_prune(&mut self) -> Result<()> {
        self.make_room(0, RESERVE / 2)
    }

    fn if_unneeded(&self, id: RunId) -> Result<Option<SavedRun>> {
        if !self.outbox.is_settled(id) {
            return Ok(None);
        }
        let has_live_parent =
            |run: &SavedRun| run.row.parent.is_some_and(|id| self.queue.contains(id));
        Ok(self
            .disk
            .view()
            .run(id)?
            .filter(|run| !has_live_parent(run)))
    }
}

/// The entries of an index by time that lie before this one.
fn earlier(table: u8, nanos: i64) -> std::ops::Range<Vec<u8>> {
    vec![table]..keys::at(table, nanos, &[])
}
