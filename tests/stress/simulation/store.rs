//! The real store behind an unreliable connection.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use nightdesk_core::id::RunId;
use nightdesk_core::store::{
    Claim, Claims, Commit, Counts, Delivery, DeliveryFilter, DueDeliveries, Json, Key, Op,
    RunFilter, RunRow, StoreError, Turn,
};
use nightdesk_host::store::{Item, Store, Wakeups};
use tokio::sync::mpsc;

use super::actor::{at_once, give_way};
use super::world::{Fault, World};

type Result<T> = std::result::Result<T, StoreError>;

pub struct Unreliable {
    pub real: Arc<dyn Store>,
    pub world: Arc<World>,
}

impl Unreliable {
    async fn pass<T>(&self, fault: Fault, call: impl Future<Output = Result<T>>) -> Result<T> {
        give_way().await;
        if self.world.strikes(fault) {
            return Err(StoreError::Failing(format!("{fault:?}")));
        }
        at_once(call)
    }

    async fn read<T>(&self, call: impl Future<Output = Result<T>>) -> Result<T> {
        self.pass(Fault::ReadFails, call).await
    }
}

#[async_trait]
impl Store for Unreliable {
    async fn commit(&self, commit: Commit) -> Result<()> {
        let notifications = commit.ops.iter().any(|op| matches!(op, Op::Post { .. }));
        let commit = async {
            self.real.commit(commit).await?;
            if notifications {
                // The writer has rung the inbox by the time that it answers another call.
                self.real.unfinished(None).await?;
            }
            Ok(())
        };
        self.pass(Fault::WriteFails, commit).await?;
        self.pass(Fault::WriteUnconfirmed, async { Ok(()) }).await
    }

    async fn claim(&self, agents: &[String], max: usize) -> Result<Claims> {
        self.read(self.real.claim(agents, max)).await
    }

    async fn claim_one(&self, run: RunId, turn: Turn) -> Result<Option<Claim>> {
        self.read(self.real.claim_one(run, turn)).await
    }

    async fn run(&self, id: RunId) -> Result<Option<RunRow>> {
        self.read(self.real.run(id)).await
    }

    async fn runs(&self, filter: &RunFilter) -> Result<Vec<RunRow>> {
        self.read(self.real.runs(filter)).await
    }

    async fn thread(&self, thread: &Key, limit: usize) -> Result<Vec<RunId>> {
        self.read(self.real.thread(thread, limit)).await
    }

    async fn unfinished(&self, trigger: Option<&str>) -> Result<u64> {
        self.read(self.real.unfinished(trigger)).await
    }

    async fn unfinished_agents(&self) -> Result<Vec<String>> {
        self.read(self.real.unfinished_agents()).await
    }

    async fn counts(&self) -> Result<Counts> {
        self.read(self.real.counts()).await
    }

    async fn journal(&self, run: RunId, from: u32) -> Result<Vec<Json>> {
        self.read(self.real.journal(run, from)).await
    }

    async fn inbox(&self, run: RunId) -> Result<Vec<Json>> {
        self.read(self.real.inbox(run)).await
    }

    async fn blob(&self, run: RunId, name: &str) -> Result<Option<Bytes>> {
        self.read(self.real.blob(run, name)).await
    }

    async fn blobs(&self, owner: RunId) -> Result<Vec<(String, Bytes)>> {
        self.read(self.real.blobs(owner)).await
    }

    async fn get(&self, keys: &[Key]) -> Result<Vec<Option<Json>>> {
        self.read(self.real.get(keys)).await
    }

    async fn scan(&self, prefix: &Key, limit: usize) -> Result<Vec<(Key, Json)>> {
        self.read(self.real.scan(prefix, limit)).await
    }

    async fn claim_deliveries(&self, channel: &str, max: usize) -> Result<DueDeliveries> {
        self.read(self.real.claim_deliveries(channel, max)).await
    }

    async fn pending_channels(&self) -> Result<Vec<String>> {
        self.read(self.real.pending_channels()).await
    }

    async fn deliveries(&self, filter: &DeliveryFilter) -> Result<Vec<Delivery>> {
        self.read(self.real.deliveries(filter)).await
    }

    async fn prune(&self, before: Timestamp) -> Result<usize> {
        self.read(self.real.prune(before)).await
    }

    async fn export(&self, items: mpsc::Sender<Item>) -> Result<()> {
        self.read(self.real.export(items)).await
    }

    async fn import(&self, items: Vec<Item>) -> Result<()> {
        self.read(self.real.import(items)).await
    }

    fn wakeups(&self) -> Arc<Wakeups> {
        self.real.wakeups()
    }

    fn is_shared(&self) -> bool {
        false
    }

    async fn close(&self) {
        self.real.close().await;
    }
}
