//! What an accepted edit changes, for a back end to write.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use nightdesk_core::id::RunId;
use nightdesk_core::store::{Delivery, DeliveryId, DeliveryState, Holder, Json, Key, Status};
use nightdesk_host::store::{SavedRun, Wakeups};

use crate::stored::{Document, StatusGroup};

/// `None` is absence.
#[derive(Debug)]
pub(super) struct Change<T> {
    pub before: Option<T>,
    pub after: Option<T>,
}

impl<T: Clone> Change<T> {
    pub fn none(stored: Option<T>) -> Self {
        Self {
            before: stored.clone(),
            after: stored,
        }
    }

    pub fn removal(stored: T) -> Self {
        Self {
            before: Some(stored),
            after: None,
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Changes {
    pub runs: BTreeMap<RunId, Change<SavedRun>>,
    pub documents: BTreeMap<Key, Change<Document>>,
    pub deliveries: BTreeMap<DeliveryId, Change<Delivery>>,
    /// Deliveries whose claims end.
    pub unclaimed: BTreeSet<DeliveryId>,
    pub records: Vec<(RunId, u32, Json)>,
    /// To be written after `records`, some of which they may replace.
    pub rewritten: BTreeMap<(RunId, u32), Json>,
    /// `None` removes a message that was read.
    pub messages: BTreeMap<(RunId, u32), Option<Json>>,
    pub blobs: BTreeMap<(RunId, String), Bytes>,
    /// New holds, each with the owner of the blobs.
    pub holds: BTreeSet<(RunId, Holder)>,
}

/// One of the [`Wakeups`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Notification {
    Runs,
    Outbox,
    Inbox(RunId),
}

impl Notification {
    pub fn send(self, wakeups: &Wakeups) {
        match self {
            Self::Runs => wakeups.runs.notify_one(),
            Self::Outbox => wakeups.outbox.notify_waiters(),
            Self::Inbox(run) => drop(wakeups.inbox.send(run)),
        }
    }
}

impl Changes {
    pub fn drop_unchanged(&mut self) {
        self.runs.retain(|_, run| run.before != run.after);
        self.documents
            .retain(|_, document| document.before != document.after);
    }

    /// Adds changes that were made after these.
    pub fn merge(&mut self, later: Self) {
        fn merge<K: Ord, T>(all: &mut BTreeMap<K, Change<T>>, later: BTreeMap<K, Change<T>>) {
            for (key, Change { before, after }) in later {
                all.entry(key)
                    .or_insert(Change {
                        before,
                        after: None,
                    })
                    .after = after;
            }
        }
        merge(&mut self.runs, later.runs);
        merge(&mut self.documents, later.documents);
        merge(&mut self.deliveries, later.deliveries);
        self.unclaimed.extend(later.unclaimed);
        self.records.extend(later.records);
        self.rewritten.extend(later.rewritten);
        self.messages.extend(later.messages);
        self.blobs.extend(later.blobs);
        self.holds.extend(later.holds);
    }

    pub fn notifications(&self) -> BTreeSet<Notification> {
        let runs = self.runs.values().filter_map(|change| {
            let run = change.after.as_ref()?;
            let posted = |before: &SavedRun| before.inbox.end < run.inbox.end;
            match run.row.status {
                Status::Running => {
                    let has_news = change.before.as_ref().is_some_and(posted);
                    has_news.then_some(Notification::Inbox(run.row.id))
                }
                Status::Queued => Some(Notification::Runs),
                Status::Waiting => run.until.map(|_| Notification::Runs),
                _ => run.row.thread.as_ref().map(|_| Notification::Runs),
            }
        });
        let pending = self.unclaimed.iter().filter_map(|id| {
            let delivery = self.deliveries.get(id)?.after.as_ref()?;
            (delivery.state == DeliveryState::Pending).then_some(Notification::Outbox)
        });
        runs.chain(pending).collect()
    }

    /// By how much the number of runs changes, for each status group and trigger where it does.
    pub fn run_counts(&self) -> BTreeMap<(StatusGroup, &str), i64> {
        let mut run_counts = BTreeMap::new();
        for change in self.runs.values() {
            for (run, by) in [(&change.before, -1), (&change.after, 1)] {
                if let Some(SavedRun { row, .. }) = run {
                    let list = (StatusGroup::of(row.status), row.trigger.as_str());
                    *run_counts.entry(list).or_default() += by;
                }
            }
        }
        run_counts.retain(|_, by| *by != 0);
        run_counts
    }
}
