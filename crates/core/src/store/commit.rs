//! Writes. A commit takes effect whole or not at all.

use bytes::Bytes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Delivery, DeliveryId, Json, Key, Keywords, Lease, NewRun};
use crate::event::Outcome;
use crate::id::RunId;
use crate::usage::Usage;

#[derive(Clone, Debug, Default)]
pub struct Commit {
    /// The commit is refused unless this lease still holds.
    pub lease: Option<Lease>,
    /// Each sees the effect of those before it.
    pub ops: Vec<Op>,
}

impl Commit {
    pub fn of(ops: impl Into<Vec<Op>>) -> Self {
        Self {
            lease: None,
            ops: ops.into(),
        }
    }

    /// Leaves out what is addressed to a run that has ended or is gone. False if nothing is.
    pub fn leave_out(&mut self, gone: RunId) -> bool {
        let before = self.ops.len();
        self.ops
            .retain(|op| !matches!(op, Op::Post { run, .. } if *run == gone));
        self.ops.len() < before
    }

    pub fn appends(&self) -> bool {
        self.ops.iter().any(|op| matches!(op, Op::Append(_)))
    }

    /// It writes nothing, but waits for the lease's earlier commits, and shows that the lease holds.
    pub fn fence(&self) -> Self {
        Self {
            lease: self.lease,
            ops: Vec::new(),
        }
    }

    pub fn under(lease: Lease, ops: impl Into<Vec<Op>>) -> Self {
        Self {
            lease: Some(lease),
            ops: ops.into(),
        }
    }
}

/// What keeps an owner's blobs from being pruned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Holder {
    /// For as long as this run is stored.
    Run(RunId),
    /// Until this time has come.
    Until(Timestamp),
}

/// `Append` to `Release` act on the run of the commit's lease.
#[derive(Clone, Debug)]
pub enum Op {
    /// Refused with `Conflict` if the id is taken.
    Enqueue(NewRun),
    /// Gives this run, which is in the same thread, the leased run's place there.
    PassTurn(RunId),
    Append(Json),
    /// A step was finished: sets the run's total usage and clears its crash count.
    Progress(Usage),
    /// Removes that many of the oldest inbox messages.
    Consume(usize),
    /// Gives up the lease, and keeps the run's place in its thread. The run is `waiting` until the
    /// time, the signal or a post comes. Refused with `InboxNotEmpty`.
    Park {
        until: Option<Timestamp>,
        signal: Option<Key>,
        reason: String,
    },
    /// Gives up the lease and lets the thread's next run go. Refused with `InboxNotEmpty`.
    Finish {
        outcome: Outcome,
        reason: String,
    },
    /// Gives up the lease, with no crash counted. The run is `queued` again in its old place, ahead
    /// of those of its trigger that became ready after it.
    Release,
    /// Adds to a run's inbox and wakes it if it is waiting. Refused with `Ended` or `NoSuchRun`.
    Post {
        run: RunId,
        message: Json,
    },
    /// Queues an ended run again, last in its thread, with `record` appended and no crashes counted.
    /// Refused with `NotEnded` or `NoSuchRun`.
    Reopen {
        run: RunId,
        record: Json,
    },
    /// Sets what a search finds the run by. Refused with `NoSuchRun`.
    Describe {
        run: RunId,
        keywords: Keywords,
    },
    /// Replaces a journal record, if it is stored. Only a migration or an erasure may do this.
    Rewrite {
        run: RunId,
        index: u32,
        record: Json,
    },
    /// Wakes every run that is parked on this signal now.
    Signal(Key),
    /// Adds or replaces a delivery, and ends any claim on it.
    PutDelivery(Delivery),
    /// Saves that so many parts are sent, and keeps the claim.
    PartsSent {
        id: DeliveryId,
        parts: u32,
    },
    DropDelivery(DeliveryId),
    /// Adds or replaces a blob. Its owner, `run`, need not be a stored run. The owner's blobs are
    /// pruned once it is neither a stored run nor held, so hold a fresh id in the same commit.
    PutBlob {
        run: RunId,
        name: String,
        content: Bytes,
    },
    /// Keeps all the blobs of `owner`. Refused with `NoSuchRun` if the holder is a run that is not
    /// stored by the end of the commit.
    Hold {
        owner: RunId,
        by: Holder,
    },
    /// From `expires` on, the document reads as absent.
    Put {
        key: Key,
        value: Json,
        expires: Option<Timestamp>,
    },
    Delete(Key),
    /// Refused with `Conflict` unless the document is exactly this, or absent for `None`.
    Expect {
        key: Key,
        value: Option<Json>,
    },
    /// Adds to a counter: a document that holds an integer, zero when absent. Refused with
    /// `OverLimit` if `by` is positive and the sum would be above `limit`. Without `expires`, the
    /// counter keeps the expiry that it had.
    Count {
        key: Key,
        by: i64,
        limit: Option<i64>,
        expires: Option<Timestamp>,
    },
}

impl Op {
    pub fn put(key: Key, value: &impl Serialize, expires: Option<Timestamp>) -> Self {
        Self::Put {
            key,
            value: Json::of(value),
            expires,
        }
    }

    /// Writes a document that must not exist yet.
    pub fn insert(key: Key, value: &impl Serialize, expires: Option<Timestamp>) -> [Self; 2] {
        [
            Self::Expect {
                key: key.clone(),
                value: None,
            },
            Self::put(key, value, expires),
        ]
    }
}
