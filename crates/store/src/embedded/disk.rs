//! sled as a map of values of any size. Writes go to the log, and wait in memory for a checkpoint,
//! which moves them into the tree in one batch.
//!
//! sled's own `flush` does not reach the disk, and it never syncs the files in `blobs/` where it
//! puts large pages. So values are cut into chunks, and each batch is followed by `fdatasync`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError, Weak};

use bytes::Bytes;
use nightdesk_core::store::StoreError;
use rustix::fs::Dir;
use serde::de::DeserializeOwned;

use super::keys;
use super::log::Log;
use crate::stored::Result;

/// A page holds about 17 values, and must stay under 128 kB to stay out of `blobs/`.
const CHUNK_SIZE: usize = 4000;

/// Values that stand in for the stored ones; `None` hides one.
pub type Overlay = BTreeMap<Vec<u8>, Option<Bytes>>;

/// What has been overwritten since some instant. While it lives, that instant can be read.
pub type Snapshot = Arc<Mutex<Overlay>>;

/// What a write must outlast.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Durability {
    /// The process.
    #[default]
    Written,
    /// A power cut.
    Synced,
    /// A power cut. The label also records it, so a store that loses it to damage is refused.
    Recorded,
}

pub fn failing(error: impl Into<sled::Error>) -> StoreError {
    StoreError::Failing(format!("cannot read the store: {}", error.into()))
}

pub struct Disk {
    db: sled::Db,
    /// sled's data file, opened a second time to sync it.
    file: File,
    /// Kept open, so that a commit never needs a free file descriptor.
    blobs: Dir,
    pub log: Log,
    /// What the log has, or is about to get, and the tree has not.
    unwritten: Overlay,
    snapshots: Vec<Weak<Mutex<Overlay>>>,
}

impl Disk {
    pub fn new(db: sled::Db, file: File, blobs: Dir, log: Log) -> Self {
        Self {
            db,
            file,
            blobs,
            log,
            unwritten: Overlay::new(),
            snapshots: Vec::new(),
        }
    }

    /// The number of the tree's last checkpoint.
    pub fn serial(&self) -> Result<u64> {
        Ok(self.view().parsed(&[keys::SERIAL])?.unwrap_or(0))
    }

    pub fn replay_log(&mut self, serial: u64) -> io::Result<()> {
        self.unwritten.extend(self.log.replay(serial)?);
        Ok(())
    }

    pub fn view(&self) -> View<'_> {
        self.view_through(&self.unwritten)
    }

    pub fn view_through<'a>(&'a self, overlay: &'a Overlay) -> View<'a> {
        View {
            db: &self.db,
            overlay,
        }
    }

    pub fn snapshot(&mut self) -> Snapshot {
        let snapshot = Arc::new(Mutex::new(self.unwritten.clone()));
        self.snapshots.push(Arc::downgrade(&snapshot));
        snapshot
    }

    pub fn stage(&mut self, key: Vec<u8>, value: Option<Bytes>) {
        self.log.stage(&key, value.as_deref());
        self.unwritten.insert(key, value);
    }

    pub fn is_ahead_of_tree(&self) -> bool {
        !self.unwritten.is_empty()
    }

    pub fn free_space(&self) -> io::Result<u64> {
        let stats = rustix::fs::fstatvfs(&self.file)?;
        // A file system that has no size, as some in memory do, is never full.
        Ok(match stats.f_blocks {
            0 => u64::MAX,
            _ => stats.f_bavail.saturating_mul(stats.f_frsize),
        })
    }

    /// Moves every write into the tree, whole or not at all, so that it outlasts a power cut.
    pub fn checkpoint(&mut self, serial: u64) -> anyhow::Result<()> {
        self.stage(vec![keys::SERIAL], Some(serial.to_string().into()));
        self.write()?;
        self.sync()?;
        self.log.start_over(serial);
        Ok(())
    }

    fn write(&mut self) -> anyhow::Result<()> {
        let unwritten = std::mem::take(&mut self.unwritten);
        self.keep_for_snapshots(&unwritten)?;
        let mut batch = sled::Batch::default();
        for (key, value) in unwritten {
            let had = match self.db.get(&key).map_err(failing)? {
                Some(head) => split(&head).1,
                // It came and went between two checkpoints.
                None if value.is_none() => continue,
                None => 0,
            };
            let mut has = 0;
            if let Some(value) = value {
                let (head, rest) = value.split_at(value.len().min(CHUNK_SIZE));
                for chunk in rest.chunks(CHUNK_SIZE) {
                    batch.insert(keys::chunk(&key, has), chunk);
                    has += 1;
                }
                batch.insert(&key[..], [head, &has.to_be_bytes()].concat());
            } else {
                batch.remove(&key[..]);
            }
            for stale in has..had {
                batch.remove(keys::chunk(&key, stale));
            }
        }
        self.db.apply_batch(batch).map_err(failing)?;
        self.db.flush().map_err(failing)?;
        Ok(())
    }

    fn sync(&mut self) -> io::Result<()> {
        // Hundreds of very long keys could still make a page too large.
        self.blobs.rewind();
        // Every directory has `.` and `..`.
        if self.blobs.by_ref().nth(2).is_some() {
            rustix::fs::syncfs(&self.file)?;
        }
        self.file.sync_data()
    }

    fn keep_for_snapshots(&mut self, batch: &Overlay) -> Result<()> {
        self.snapshots.retain(|weak| weak.strong_count() > 0);
        for snapshot in self.snapshots.iter().filter_map(Weak::upgrade) {
            let mut kept = snapshot.lock().unwrap_or_else(PoisonError::into_inner);
            for key in batch.keys() {
                if !kept.contains_key(key) {
                    kept.insert(key.clone(), self.view().get(key)?);
                }
            }
        }
        Ok(())
    }
}

/// A stored value is its first chunk, then the number of further ones.
fn split(stored: &[u8]) -> (&[u8], u32) {
    let parts = stored.split_last_chunk();
    parts.map_or((stored, 0), |(head, more)| {
        (head, u32::from_be_bytes(*more))
    })
}

#[derive(Clone, Copy)]
pub struct View<'a> {
    db: &'a sled::Db,
    overlay: &'a Overlay,
}

impl View<'_> {
    pub fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        if let Some(value) = self.overlay.get(key) {
            return Ok(value.clone());
        }
        let Some(stored) = self.db.get(key).map_err(failing)? else {
            return Ok(None);
        };
        let (head, more) = split(&stored);
        let mut value = Vec::with_capacity(head.len() + more as usize * CHUNK_SIZE);
        value.extend_from_slice(head);
        for number in 0..more {
            let chunk = self.db.get(keys::chunk(key, number)).map_err(failing)?;
            let missing = || StoreError::Unreadable("a part of it is missing".to_owned());
            value.extend_from_slice(&chunk.ok_or_else(missing)?);
        }
        Ok(Some(value.into()))
    }

    pub fn parsed<T: DeserializeOwned>(&self, key: &[u8]) -> Result<Option<T>> {
        let value = self.get(key)?;
        Ok(value
            .map(|json| serde_json::from_slice(&json))
            .transpose()?)
    }

    /// The lowest keys in the range, ascending.
    pub fn first(&self, range: Range<Vec<u8>>, limit: usize) -> Result<Vec<Vec<u8>>> {
        let mut keys = self.candidates(
            self.db.range(range.clone()).keys(),
            self.overlay.range(range),
            limit,
        )?;
        keys.sort();
        keys.truncate(limit);
        Ok(keys)
    }

    /// The highest keys in the range, descending.
    pub fn last(&self, range: Range<Vec<u8>>, limit: usize) -> Result<Vec<Vec<u8>>> {
        let mut keys = self.candidates(
            self.db.range(range.clone()).keys().rev(),
            self.overlay.range(range).rev(),
            limit,
        )?;
        keys.sort_by(|a, b| b.cmp(a));
        keys.truncate(limit);
        Ok(keys)
    }

    pub fn all(&self, prefix: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.first(keys::under(prefix), usize::MAX)
    }

    /// Calls `visit` with the range's keys, ascending, for as long as it returns true.
    pub fn walk(
        &self,
        mut range: Range<Vec<u8>>,
        mut visit: impl FnMut(&[u8]) -> Result<bool>,
    ) -> Result<()> {
        loop {
            let page = self.first(range.clone(), 64)?;
            for key in &page {
                if !visit(key)? {
                    return Ok(());
                }
            }
            match page.last() {
                Some(last) => range.start = successor(last),
                None => return Ok(()),
            }
        }
    }

    fn candidates<'o>(
        &self,
        stored: impl Iterator<Item = sled::Result<sled::IVec>>,
        overlaid: impl Iterator<Item = (&'o Vec<u8>, &'o Option<Bytes>)>,
        limit: usize,
    ) -> Result<Vec<Vec<u8>>> {
        let stored = stored
            .map(|key| Ok(key.map_err(failing)?.to_vec()))
            .filter(|key| !matches!(key, Ok(key) if self.overlay.contains_key(key)));
        let overlaid = overlaid.filter_map(|(key, value)| value.as_ref().map(|_| Ok(key.clone())));
        stored.take(limit).chain(overlaid.take(limit)).collect()
    }
}

/// The lowest key above `key`.
pub fn successor(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}
