//! What the writer is asked to do, and which stored things that may touch.

use std::collections::BTreeSet;

use nightdesk_core::id::RunId;
use nightdesk_core::store::{Commit, DeliveryId, Holder, Key, Lease, Op, Turn};
use nightdesk_host::store::Item;

use crate::edit::LeaseEnd;

/// A node, and which of its claims.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Claimant {
    pub node: i64,
    pub ticket: i64,
}

#[derive(Clone)]
pub enum Task {
    Commit(Commit),
    Import(Vec<Item>),
    Wake(Vec<RunId>),
    Revoke(Vec<Lease>, LeaseEnd),
    Claim(Wanted, Claimant),
}

#[derive(Clone)]
pub enum Wanted {
    Fairest { agents: Vec<String>, max: usize },
    One(RunId, Turn),
}

#[derive(Default)]
pub struct Needs {
    pub runs: BTreeSet<RunId>,
    pub documents: BTreeSet<Key>,
    pub deliveries: BTreeSet<DeliveryId>,
    pub signals: BTreeSet<Key>,
    /// Further things to lock, that may have no row yet.
    pub names: BTreeSet<String>,
    /// The highest queue number among imported runs.
    pub imported_number: Option<u64>,
}

impl Needs {
    pub fn add(&mut self, task: &Task) {
        match task {
            Task::Commit(commit) => {
                self.runs.extend(commit.lease.map(|lease| lease.run));
                commit.ops.iter().for_each(|op| self.add_op(op));
            }
            Task::Import(items) => items.iter().for_each(|item| self.add_item(item)),
            Task::Wake(runs) => self.runs.extend(runs),
            Task::Revoke(leases, _) => self.runs.extend(leases.iter().map(|lease| lease.run)),
            Task::Claim(Wanted::One(run, _), _) => self.runs.extend([run]),
            Task::Claim(Wanted::Fairest { .. }, _) => {}
        }
    }

    fn add_op(&mut self, op: &Op) {
        match op {
            Op::Enqueue(new) => self.add_new_run(new.id, new.thread.as_ref()),
            // A signal must not pass between a run's last look and its parking.
            Op::Park { signal, .. } => self.names.extend(signal.iter().map(Key::to_string)),
            Op::Signal(signal) => self.signals.extend([signal.clone()]),
            Op::PassTurn(run)
            | Op::Post { run, .. }
            | Op::Reopen { run, .. }
            | Op::Rewrite { run, .. }
            | Op::Describe { run, .. }
            | Op::PutBlob { run, .. } => self.runs.extend([run]),
            // Pruning must see the hold, whether it comes to the owner as a run or by its name.
            Op::Hold { owner, by } => {
                self.runs.insert(*owner);
                self.names.insert(owner.to_string());
                if let Holder::Run(holder) = by {
                    self.runs.insert(*holder);
                }
            }
            Op::PutDelivery(delivery) => self.deliveries.extend([delivery.id.clone()]),
            Op::PartsSent { id, .. } | Op::DropDelivery(id) => self.deliveries.extend([id.clone()]),
            Op::Put { key, .. }
            | Op::Delete(key)
            | Op::Expect { key, .. }
            | Op::Count { key, .. } => {
                self.documents.insert(key.clone());
            }
            Op::Append(_) | Op::Progress(_) | Op::Consume(_) | Op::Finish { .. } | Op::Release => {}
        }
    }

    fn add_item(&mut self, item: &Item) {
        match item {
            Item::Run(run) => {
                self.add_new_run(run.row.id, run.row.thread.as_ref());
                self.imported_number = self.imported_number.max(Some(run.ready));
            }
            Item::Delivery(delivery) => self.deliveries.extend([delivery.id.clone()]),
            Item::Document { key, .. } => self.documents.extend([key.clone()]),
            Item::Record { .. } | Item::Message { .. } | Item::Blob { .. } | Item::Hold { .. } => {}
        }
    }

    fn add_new_run(&mut self, id: RunId, thread: Option<&Key>) {
        self.runs.insert(id);
        self.names.insert(id.to_string());
        self.names.extend(thread.map(Key::to_string));
    }

    pub fn locks(&self) -> impl Iterator<Item = &str> {
        let keys = self.documents.iter().chain(&self.signals).map(Key::as_str);
        keys.chain(self.deliveries.iter().map(|id| id.0.as_str()))
            .chain(self.names.iter().map(String::as_str))
    }
}
