//! The store in a folder, on sled, for one process.

mod chunks;
mod digest;
mod disk;
mod export;
mod folder;
mod keys;
mod label;
mod large;
mod lists;
mod log;
mod outbox;
mod packs;
mod prune;
mod queue;
mod recent;
mod retired;
mod state;
mod sweep;
mod tree;
mod upkeep;
mod values;
mod view;
mod writer;
mod writes;

use std::path::Path;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use nightdesk_core::id::RunId;
use nightdesk_core::store::{
    Claim, Claims, Commit, Counts, Delivery, DeliveryFilter, DueDeliveries, Json, Key, RunFilter,
    RunRow, StoreError, Turn,
};
use nightdesk_host::clock::Clock;
use nightdesk_host::store::{Compaction, Condition, Item, Store, Wakeups};
use nightdesk_host::task;
use tokio::sync::mpsc;

use crate::OpenError;
use crate::edit::{Edit, StoredState};
use crate::stored::Result;
use disk::Durability;
use folder::Folder;
use recent::Recent;
use writer::Writer;

pub struct Embedded {
    writer: Writer,
    wakeups: Arc<Wakeups>,
    /// It goes when the store closes or fails.
    recent: Weak<Recent>,
    clock: Arc<dyn Clock>,
}

impl Embedded {
    pub async fn open(path: &Path, clock: Arc<dyn Clock>) -> Result<Self, OpenError> {
        let unusable = |cause| OpenError::Folder {
            folder: path.to_owned(),
            cause,
        };
        let (owned, its_clock) = (path.to_owned(), clock.clone());
        let opened = task::spawn_blocking(move || Folder::open(&owned, its_clock)).await;
        let (folder, state) = opened.map_err(|panic| unusable(panic.into()))??;
        let (wakeups, recent) = (Arc::<Wakeups>::default(), Arc::downgrade(&state.recent));
        let writer = Writer::start(folder, state, wakeups.clone()).map_err(unusable)?;
        Ok(Self {
            writer,
            wakeups,
            recent,
            clock,
        })
    }

    /// For all but claims, which need no sync: a power cut that undoes one also ends its holder.
    async fn edit_synced(
        &self,
        work: impl FnOnce(&mut Edit) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let write = self.writer.write(|state| {
            state.group.durability = Durability::Synced;
            state.edit(work)
        });
        write.await
    }
}

#[async_trait]
impl Store for Embedded {
    async fn commit(&self, commit: Commit) -> Result<()> {
        self.edit_synced(|edit| edit.commit(commit)).await
    }

    async fn claim(&self, agents: &[String], max: usize) -> Result<Claims> {
        let agents = agents.to_vec();
        self.writer
            .write(move |state| state.claim(&agents, max))
            .await
    }

    async fn claim_one(&self, run: RunId, turn: Turn) -> Result<Option<Claim>> {
        self.writer
            .write(move |state| state.edit(|edit| edit.claim(run, turn)))
            .await
    }

    async fn run(&self, id: RunId) -> Result<Option<RunRow>> {
        self.writer
            .read(move |state| Ok(state.run(id)?.map(|run| run.row)))
            .await
    }

    async fn runs(&self, filter: &RunFilter) -> Result<Vec<RunRow>> {
        let filter = filter.clone();
        self.writer.read(move |state| state.runs(&filter)).await
    }

    async fn thread(&self, thread: &Key, limit: usize) -> Result<Vec<RunId>> {
        let thread = thread.clone();
        self.writer
            .read(move |state| Ok(state.queue.thread(&thread).take(limit).collect()))
            .await
    }

    async fn unfinished(&self, trigger: Option<&str>) -> Result<u64> {
        let trigger = trigger.map(str::to_owned);
        self.writer
            .read(move |state| Ok(state.unfinished(trigger.as_deref())))
            .await
    }

    async fn unfinished_agents(&self) -> Result<Vec<String>> {
        self.writer
            .read(|state| Ok(state.queue.unfinished_agents()))
            .await
    }

    async fn counts(&self) -> Result<Counts> {
        self.writer.read(|state| Ok(state.counts())).await
    }

    async fn journal(&self, run: RunId, from: u32) -> Result<Vec<Json>> {
        let read = self.writer.read(move |state| {
            let length = state.run(run)?.map_or(0, |run| run.row.records);
            state.disk.view().records(run, from..length)
        });
        read.await
    }

    async fn inbox(&self, run: RunId) -> Result<Vec<Json>> {
        let read = self.writer.read(move |state| {
            let unread = state.run(run)?.map_or(0..0, |run| run.inbox);
            state.messages(run, unread)
        });
        read.await
    }

    async fn blob(&self, run: RunId, name: &str) -> Result<Option<Bytes>> {
        let key = keys::blob(run, name);
        let blob = self
            .writer
            .read(move |state| state.disk.view().blob(&key))
            .await?;
        Ok(blob.map(|(_, content)| content))
    }

    async fn blobs(&self, owner: RunId) -> Result<Vec<(String, Bytes)>> {
        self.writer.read(move |state| state.blobs(owner)).await
    }

    async fn get(&self, keys: &[Key]) -> Result<Vec<Option<Json>>> {
        if let Some(known) = (self.recent.upgrade()).and_then(|it| it.get(keys, self.clock.now())) {
            return Ok(known);
        }
        let keys = keys.to_vec();
        self.writer.read(move |state| state.documents(&keys)).await
    }

    async fn scan(&self, prefix: &Key, limit: usize) -> Result<Vec<(Key, Json)>> {
        let prefix = prefix.clone();
        self.writer
            .read(move |state| state.scan(&prefix, limit))
            .await
    }

    async fn claim_deliveries(&self, channel: &str, max: usize) -> Result<DueDeliveries> {
        let channel = channel.to_owned();
        self.writer
            .read(move |state| state.claim_deliveries(&channel, max))
            .await
    }

    async fn pending_channels(&self) -> Result<Vec<String>> {
        self.writer
            .read(|state| Ok(state.outbox.pending_channels()))
            .await
    }

    async fn deliveries(&self, filter: &DeliveryFilter) -> Result<Vec<Delivery>> {
        let filter = filter.clone();
        self.writer
            .read(move |state| state.deliveries(&filter))
            .await
    }

    async fn prune(&self, before: Timestamp) -> Result<usize> {
        self.writer.write(move |state| state.prune(before)).await
    }

    async fn remove(&self, runs: &[RunId]) -> Result<usize> {
        let runs = runs.to_vec();
        self.writer.write(move |state| state.remove(&runs)).await
    }

    async fn export(&self, items: mpsc::Sender<Item>) -> Result<()> {
        export::export(&self.writer, items).await
    }

    async fn import(&self, items: Vec<Item>) -> Result<()> {
        self.edit_synced(|edit| items.into_iter().try_for_each(|item| edit.import(item)))
            .await
    }

    async fn verify(&self) -> Result<()> {
        upkeep::verify(&self.writer).await
    }

    async fn compact(&self, when: Compaction) -> Result<bool> {
        let retired = upkeep::compact(&self.writer, when).await?;
        let removal = task::spawn_blocking(move || retired.map(drop).is_some());
        (removal.await).map_err(|panic| StoreError::Failing(panic.to_string()))
    }

    async fn inspect_files(&self) -> Result<Condition> {
        upkeep::inspect_files(&self.writer).await
    }

    fn wakeups(&self) -> Arc<Wakeups> {
        self.wakeups.clone()
    }

    fn is_shared(&self) -> bool {
        false
    }

    async fn close(&self) {
        self.writer.close().await;
    }
}
