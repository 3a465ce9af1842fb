//! Reads that look at more than one key.

use std::cmp::Reverse;

use bytes::Bytes;
use nightdesk_core::id::RunId;
use nightdesk_core::outbox::alerts;
use nightdesk_core::store::{
    Counts, Delivery, DeliveryFilter, DeliveryState, Json, Key, RunFilter, RunRow, Status,
};
use strum::VariantArray;

use super::keys;
use super::state::State;
use crate::stored::{Document, Result, StatusGroup};

impl State {
    pub fn runs(&self, filter: &RunFilter) -> Result<Vec<RunRow>> {
        let mut rows = Vec::new();
        for id in self.candidates(filter)? {
            if rows.len() == filter.limit {
                break;
            }
            let row = self.disk.view().run(id)?.map(|run| run.row);
            rows.extend(row.filter(|row| filter.matches(row)));
        }
        Ok(rows)
    }

    /// Newest first, from the narrowest index that the filter allows.
    fn candidates(&self, filter: &RunFilter) -> Result<Vec<RunId>> {
        let is_of_trigger =
            |name: &str| filter.trigger.as_ref().is_none_or(|wanted| wanted == name);
        let newest = |list: Vec<u8>, depth| -> Result<Vec<RunId>> {
            let mut range = keys::under(&list);
            if let Some(before) = filter.before {
                range.end = keys::and_run(list, before);
            }
            let found = self.disk.view().last(range, depth)?;
            Ok(found.iter().map(|key| keys::last_run(key)).collect())
        };
        match (filter.parent, filter.status, &filter.trigger) {
            (Some(parent), ..) => newest(keys::children(parent), usize::MAX),
            (None, None, None) => newest(vec![keys::RUN], filter.limit),
            (None, Some(status), _) if !status.has_ended() => {
                let found = self.queue.entries().rev().filter(|(id, run)| {
                    run.status == status
                        && is_of_trigger(&run.trigger)
                        && filter.before.is_none_or(|before| *id < before)
                });
                Ok(found.map(|(id, _)| id).take(filter.limit).collect())
            }
            (None, status, _) => {
                let mut ids = Vec::new();
                for (status_group, trigger) in self.run_counts.keys() {
                    if is_of_trigger(trigger)
                        && status.is_none_or(|it| StatusGroup::of(it) == *status_group)
                    {
                        ids.extend(newest(keys::runs_in(*status_group, trigger), filter.limit)?);
                    }
                }
                ids.sort_by_key(|id| Reverse(*id));
                ids.truncate(filter.limit);
                Ok(ids)
            }
        }
    }

    pub fn unfinished(&self, trigger: Option<&str>) -> u64 {
        let lists = self.run_counts.iter();
        lists
            .take_while(|((status_group, _), _)| *status_group == StatusGroup::Unfinished)
            .filter(|((_, name), _)| trigger.is_none_or(|wanted| wanted == name))
            .map(|(_, count)| count)
            .sum()
    }

    pub fn counts(&self) -> Counts {
        let queued = self
            .queue
            .entries()
            .filter(|(_, run)| run.status == Status::Queued);
        let mut counts = Counts {
            oldest_queued: queued.map(|(_, run)| run.created).min(),
            pending_deliveries: self.outbox.pending(),
            queued_alerts: self.outbox.pending_on(alerts::QUEUE),
            dead_deliveries: self.outbox.dead(),
            ..Counts::default()
        };
        for (_, run) in self.queue.entries() {
            *counts.runs.entry(run.status).or_default() += 1;
        }
        for ((status_group, _), count) in &self.run_counts {
            if let (StatusGroup::Ended(status), 1..) = (status_group, count) {
                *counts.runs.entry(*status).or_default() += count;
            }
        }
        counts
    }

    pub fn messages(&self, run: RunId, indexes: std::ops::Range<u32>) -> Result<Vec<Json>> {
        let view = self.disk.view();
        let values = indexes.map(|index| view.parsed(&keys::numbered(keys::MESSAGE, run, index)));
        values.filter_map(Result::transpose).collect()
    }

    pub fn blobs(&self, owner: RunId) -> Result<Vec<(String, Bytes)>> {
        let view = self.disk.view();
        let keys = view.all(&keys::of_run(keys::BLOB, owner))?;
        keys.iter()
            .filter_map(|key| view.blob(key).transpose())
            .collect()
    }

    pub fn documents(&self, keys: &[Key]) -> Result<Vec<Option<Json>>> {
        let read = |key| {
            let document = self.disk.view().document(key)?;
            self.recent.remember(key, document.as_ref());
            Ok(self.if_live(document))
        };
        keys.iter().map(read).collect()
    }

    fn if_live(&self, document: Option<Document>) -> Option<Json> {
        let live = document.filter(|document| document.is_live(self.now()));
        live.map(|document| document.value)
    }

    pub fn scan(&self, prefix: &Key, limit: usize) -> Result<Vec<(Key, Json)>> {
        let mut found = Vec::new();
        let range = keys::under(&keys::document(prefix));
        self.disk.view().walk(range, |key| {
            let key = Key::from_stored(keys::text(&key[1..]));
            let value = self.if_live(self.disk.view().document(&key)?);
            found.extend(value.map(|value| (key, value)));
            Ok(found.len() < limit)
        })?;
        found.truncate(limit);
        Ok(found)
    }

    pub fn deliveries(&self, filter: &DeliveryFilter) -> Result<Vec<Delivery>> {
        let view = self.disk.view();
        let (lists, depth) = match (&filter.id, filter.run, filter.state) {
            (Some(_), ..) => (Vec::new(), 0),
            (None, Some(run), _) => (vec![keys::deliveries_of(run)], usize::MAX),
            (None, None, Some(state)) => (vec![keys::deliveries_in(state)], filter.limit),
            (None, None, None) => (
                Vec::from_iter(
                    DeliveryState::VARIANTS
                        .iter()
                        .copied()
                        .map(keys::deliveries_in),
                ),
                filter.limit,
            ),
        };
        let mut ids = Vec::from_iter(filter.id.clone());
        for list in lists {
            let entries = view.last(keys::under(&list), depth)?;
            ids.extend(entries.iter().map(|key| keys::listed_delivery(&list, key)));
        }
        let found = ids.iter().filter_map(|id| view.delivery(id).transpose());
        Ok(filter.select(found.collect::<Result<_>>()?))
    }
}
