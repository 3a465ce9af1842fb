//! The contract that every back end keeps.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use nightdesk_core::id::RunId;
use nightdesk_core::store::{
    Claim, Claims, Commit, Counts, Delivery, DeliveryFilter, DueDeliveries, Json, Key, RunFilter,
    RunRow, StoreError, Turn,
};
use serde::de::DeserializeOwned;
use tokio::sync::{Notify, broadcast, mpsc};

use super::Item;

/// No call here takes longer because more ended runs are stored, but for those that read everything.
///
/// Leases and claims on deliveries belong to this handle, and last for as long as its process is
/// alive and can reach the store. After that the run is queued again, with one more crash counted.
#[async_trait]
pub trait Store: Send + Sync {
    /// On `Ok` the commit is safe against power loss. Nothing can be read or claimed before that.
    async fn commit(&self, commit: Commit) -> Result<(), StoreError>;

    /// Leases up to `max` runs of these agents that are due and first in their threads. Each goes
    /// to the agent with the fewest running, or else the one that this handle served longest ago.
    /// The agent's trigger is chosen by the same rule, and of its runs the longest ready goes first.
    /// A waiting run whose time has come is queued by the next claim. Await it to its end: a
    /// dropped call may leave runs leased.
    async fn claim(&self, agents: &[String], max: usize) -> Result<Claims, StoreError>;

    async fn claim_one(&self, run: RunId, turn: Turn) -> Result<Option<Claim>, StoreError>;

    async fn run(&self, id: RunId) -> Result<Option<RunRow>, StoreError>;

    /// Newest first.
    async fn runs(&self, filter: &RunFilter) -> Result<Vec<RunRow>, StoreError>;

    /// The first `limit` runs that are in the thread and have not ended, in their order.
    async fn thread(&self, thread: &Key, limit: usize) -> Result<Vec<RunId>, StoreError>;

    /// How many runs have not ended, of one trigger or of all.
    async fn unfinished(&self, trigger: Option<&str>) -> Result<u64, StoreError>;

    /// The agents that have queued, running or waiting runs, sorted.
    async fn unfinished_agents(&self) -> Result<Vec<String>, StoreError>;

    async fn counts(&self) -> Result<Counts, StoreError>;

    /// The records from index `from` on.
    async fn journal(&self, run: RunId, from: u32) -> Result<Vec<Json>, StoreError>;

    /// Oldest first.
    async fn inbox(&self, run: RunId) -> Result<Vec<Json>, StoreError>;

    async fn blob(&self, run: RunId, name: &str) -> Result<Option<Bytes>, StoreError>;

    /// The names and contents of all that the owner has, in any order.
    async fn blobs(&self, owner: RunId) -> Result<Vec<(String, Bytes)>, StoreError>;

    /// One answer for each key.
    async fn get(&self, keys: &[Key]) -> Result<Vec<Option<Json>>, StoreError>;

    /// The first `limit` documents whose keys are built on `prefix`, in the keys' byte order.
    async fn scan(&self, prefix: &Key, limit: usize) -> Result<Vec<(Key, Json)>, StoreError>;

    /// Claims up to `max` pending deliveries that are due, the longest due first.
    async fn claim_deliveries(
        &self,
        channel: &str,
        max: usize,
    ) -> Result<DueDeliveries, StoreError>;

    /// The channels that have pending deliveries.
    async fn pending_channels(&self) -> Result<Vec<String>, StoreError>;

    /// Newest first.
    async fn deliveries(&self, filter: &DeliveryFilter) -> Result<Vec<Delivery>, StoreError>;

    /// Removes a bounded batch, and says how many things that was: expired documents and holds,
    /// deliveries of no run that were sent before `before`, and runs that ended before it, with all
    /// that is theirs. A run with a pending or dead delivery, or with a parent that has not ended,
    /// stays. An owner's blobs go once it is neither a stored run nor held.
    async fn prune(&self, before: Timestamp) -> Result<usize, StoreError>;

    /// Prunes those of these runs that have ended, whatever their age and their deliveries, and
    /// says how many that was.
    async fn remove(&self, runs: &[RunId]) -> Result<usize, StoreError>;

    /// Sends all that was stored at one instant, while commits go on. It stops if `items` closes.
    async fn export(&self, items: mpsc::Sender<Item>) -> Result<(), StoreError>;

    /// Adds exported items, whole or not at all.
    async fn import(&self, items: Vec<Item>) -> Result<(), StoreError>;

    /// Reads all the files that nightdesk itself keeps, while commits go on. Once it has found
    /// damage, every call fails. A database server looks after its own files.
    async fn verify(&self) -> Result<(), StoreError> {
        Ok(())
    }

    /// Writes those files anew, while commits go on, and says whether it did. That gives space back,
    /// and leaves no trace of what was removed before the call.
    async fn compact(&self, _when: Compaction) -> Result<bool, StoreError> {
        Ok(false)
    }

    /// A cache can hide damage from [`Self::verify`]. This compacts the store, and then reads the
    /// old files without one. So the store is whole afterwards, whatever their condition was.
    async fn inspect_files(&self) -> Result<Condition, StoreError> {
        Ok(Condition::Whole)
    }

    fn wakeups(&self) -> Arc<Wakeups>;

    /// Whether other daemons may be using it too.
    fn is_shared(&self) -> bool;

    /// Ends this handle's leases, with no crash counted, and lets another process open the store.
    async fn close(&self);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Compaction {
    /// Only if the files are mostly empty, or a week old.
    IfDue,
    Now,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Whole,
    Damaged,
}

impl dyn Store {
    pub async fn document<T: DeserializeOwned>(&self, key: &Key) -> Result<Option<T>, StoreError> {
        self.raw_document(key)
            .await?
            .map(|json| json.parse())
            .transpose()
    }

    pub async fn raw_document(&self, key: &Key) -> Result<Option<Json>, StoreError> {
        Ok(self.get(std::slice::from_ref(key)).await?.pop().flatten())
    }

    pub async fn documents<T: DeserializeOwned>(
        &self,
        prefix: &Key,
        limit: usize,
    ) -> Result<Vec<T>, StoreError> {
        let found = self.scan(prefix, limit).await?;
        found.iter().map(|(_, json)| json.parse()).collect()
    }
}

/// Notified after a commit by any node, so that nobody has to poll. A wake-up may be spurious.
pub struct Wakeups {
    /// With `notify_one`: a run may be claimable, or the next due time has changed.
    pub runs: Notify,
    /// With `notify_waiters`: a delivery became pending.
    pub outbox: Notify,
    /// A running run has something in its inbox.
    pub inbox: broadcast::Sender<RunId>,
}

impl Default for Wakeups {
    fn default() -> Self {
        Self {
            runs: Notify::new(),
            outbox: Notify::new(),
            inbox: broadcast::Sender::new(256),
        }
    }
}
