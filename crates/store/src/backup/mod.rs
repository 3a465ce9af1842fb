//! Reading a whole store: to check it, or to copy it to a file, from a file or to another store.

mod file;
mod inventory;
mod summary;

use std::fs::File;
use std::path::Path;

use anyhow::{Context, anyhow, bail, ensure};
use bytes::Bytes;
use nightdesk_core::store::{Commit, Key, Op, StoreError, upgrade_mark};
use nightdesk_host::store::{Item, Store};
use nightdesk_host::task;
use tokio::sync::mpsc;

use crate::FORMAT;
use crate::stored::mark_for_upgrade;
use inventory::Inventory;
pub use summary::Summary;

/// How many items may be on their way; a blob is one item.
const IN_FLIGHT: usize = 8;
const BATCH_ITEMS: usize = 500;
const BATCH_BYTES: usize = 4 << 20;

/// A document that exists while a store is being filled, so that half a copy is never used.
pub(super) fn unfinished() -> Key {
    Key::new("unfinished-restore")
}

/// Reads all that the store holds. Each thing that does not fit the others is given to `report`.
pub async fn verify(
    store: &dyn Store,
    mut report: impl FnMut(String),
) -> Result<Summary, StoreError> {
    store.verify().await?;
    let (sender, mut items) = mpsc::channel(IN_FLIGHT);
    let (mut summary, mut inventory) = (Summary::default(), Inventory::default());
    let check = async {
        while let Some(item) = items.recv().await {
            summary.add(&item);
            inventory.add(&item).unwrap_or_else(&mut report);
        }
    };
    tokio::join!(store.export(sender), check).0?;
    inventory.finish().unwrap_or_else(report);
    Ok(summary)
}

/// Writes what the store held at one instant. The file appears whole or not at all.
pub async fn write(store: &dyn Store, path: &Path) -> anyhow::Result<Summary> {
    let (sender, chunks) = mpsc::channel(1);
    let (sent, saved) = tokio::join!(send(store, sender), save(chunks, path));
    sent?;
    saved
}

/// The first half of [`write`]: sends the bytes of a backup, for as long as `chunks` is open.
pub async fn send(store: &dyn Store, chunks: mpsc::Sender<Bytes>) -> Result<(), StoreError> {
    // A copy of a damaged store must not replace the last good one.
    store.verify().await?;
    let (sender, mut items) = mpsc::channel::<Item>(IN_FLIGHT);
    let chunks = &chunks;
    let encode = async move {
        let mut encoder = file::Encoder::new();
        while let Some(item) = items.recv().await {
            encoder.add(&item);
            if let Some(chunk) = encoder.chunk() {
                chunks.send(chunk).await.ok()?;
            }
        }
        Some(encoder)
    };
    let (exported, encoder) = tokio::join!(store.export(sender), encode);
    exported?;
    if let Some(encoder) = encoder {
        drop(chunks.send(encoder.last_chunk()).await);
    }
    Ok(())
}

/// The second half, which may be in another process.
pub async fn save(mut chunks: mpsc::Receiver<Bytes>, path: &Path) -> anyhow::Result<Summary> {
    let target = path.to_owned();
    let chunks = std::iter::from_fn(move || chunks.blocking_recv());
    let saved = task::spawn_blocking(move || file::save(&target, chunks)).await?;
    saved.with_context(|| format!("cannot write {}", path.display()))
}

/// A backup that has been read through and found whole. It stays open, so whoever restores it
/// needs no right to its path.
pub struct Checked {
    file: File,
    format: u32,
}

impl Checked {
    pub async fn open(path: &Path) -> anyhow::Result<Self> {
        let source = path.to_owned();
        let checked = task::spawn_blocking(move || Self::read(&source)).await?;
        checked.with_context(|| format!("cannot restore {}", path.display()))
    }

    fn read(path: &Path) -> anyhow::Result<Self> {
        let unfit = |fault| anyhow!("{}: {fault}", file::DAMAGED);
        let ((file, format), mut inventory) = (file::open(path)?, Inventory::default());
        file::read(&file, |item| inventory.add(&item).map_err(unfit))?;
        inventory.finish().map_err(unfit)?;
        Ok(Self { file, format })
    }
}

/// Fills an empty store from a backup. `extra` is committed with its end.
pub async fn restore(
    store: &dyn Store,
    Checked { file, format }: Checked,
    mut extra: Vec<Op>,
) -> anyhow::Result<Summary> {
    extra.extend((format < FORMAT).then(mark_for_upgrade));
    begin_filling(store).await?;

    let (sender, items) = mpsc::channel(IN_FLIGHT);
    let reading =
        task::spawn_blocking(move || file::read(&file, |item| Ok(sender.blocking_send(item)?)));
    let summary = fill(store, items, &|_| {}).await?;
    reading.await?.context("cannot read the backup again")?;
    end_filling(store, extra).await?;
    Ok(summary)
}

/// Fills the empty store `to`, then reads it back and compares. `progress` is told how many items
/// have been copied. `retire` puts `from` out of use, before `to` can be opened.
pub async fn migrate(
    from: &dyn Store,
    to: &dyn Store,
    progress: &(dyn Fn(u64) + Sync),
    retire: impl FnOnce() -> anyhow::Result<()>,
) -> anyhow::Result<Summary> {
    from.verify().await?;
    begin_filling(to).await?;
    let (sender, items) = mpsc::channel(IN_FLIGHT);
    let (exported, copied) = tokio::join!(from.export(sender), fill(to, items, progress));
    exported?;
    let (copied, arrived) = (copied?, summarise(to, u64::MAX, &[unfinished()]).await?);
    ensure!(
        arrived == copied,
        "the copy differs from the original: sent {copied}; found {arrived}"
    );
    retire()?;
    end_filling(to, Vec::new()).await?;
    Ok(copied)
}

pub async fn require_empty(store: &dyn Store) -> anyhow::Result<()> {
    let marks = [unfinished(), upgrade_mark()];
    if summarise(store, 1, &marks).await?.items() > 0 {
        bail!(
            "the store already has data, and is never overwritten; \
             use an empty `data_dir` or an empty database"
        );
    }
    Ok(())
}

async fn begin_filling(store: &dyn Store) -> anyhow::Result<()> {
    require_empty(store).await?;
    let mut ops = Vec::from(Op::insert(unfinished(), &true, None));
    // Whether an upgrade is due depends on the data that comes, not on the store's own age.
    ops.push(Op::Delete(upgrade_mark()));
    Ok(store.commit(Commit::of(ops)).await?)
}

async fn end_filling(store: &dyn Store, mut ops: Vec<Op>) -> anyhow::Result<()> {
    ops.push(Op::Delete(unfinished()));
    Ok(store.commit(Commit::of(ops)).await?)
}

async fn fill(
    store: &dyn Store,
    mut items: mpsc::Receiver<Item>,
    progress: &(dyn Fn(u64) + Sync),
) -> anyhow::Result<Summary> {
    let mut summary = Summary::default();
    loop {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        while batch.len() < BATCH_ITEMS
            && bytes < BATCH_BYTES
            && let Some(item) = items.recv().await
        {
            bytes += summary.add(&item);
            batch.push(item);
        }
        if batch.is_empty() {
            return Ok(summary);
        }
        store.import(batch).await?;
        progress(summary.items());
    }
}

/// Sums up to `limit` of the store's items, leaving out the documents named in `except`.
async fn summarise(store: &dyn Store, limit: u64, except: &[Key]) -> anyhow::Result<Summary> {
    let (sender, mut items) = mpsc::channel(IN_FLIGHT);
    let adding = async move {
        let mut summary = Summary::default();
        while summary.items() < limit
            && let Some(item) = items.recv().await
        {
            if !matches!(&item, Item::Document { key, .. } if except.contains(key)) {
                summary.add(&item);
            }
        }
        summary
    };
    let (exported, summary) = tokio::join!(store.export(sender), adding);
    exported?;
    Ok(summary)
}
