//! The tree and the log together. Writes go to the log, and wait in memory for a checkpoint, which
//! moves them into the tree in one batch.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use bytes::Bytes;
use sled::IVec;

use super::large::{LargeValues, MAX_IN_TREE};
use super::log::{Log, Write};
use super::sweep::Sweep;
use super::tree::{Replacement, Tree};
use super::view::{Overlay, View, failing};
use super::{chunks, keys, packs};
use crate::stored::Result;

/// What has been overwritten since some instant. While it lives, that instant can be read.
pub type Snapshot = Arc<Mutex<Overlay>>;

/// While it lives, it is told of each checkpoint.
pub type SharedSweep = Arc<Mutex<Sweep>>;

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

pub struct Disk {
    pub tree: Tree,
    large: LargeValues,
    pub log: Log,
    /// What the log has, or is about to get, and the tree has not.
    unwritten: Overlay,
    snapshots: Vec<Weak<Mutex<Overlay>>>,
    sweeps: Vec<Weak<Mutex<Sweep>>>,
}

impl Disk {
    /// `logged` is what the log has.
    pub fn new(tree: Tree, large: LargeValues, log: Log, logged: Vec<Write>) -> Self {
        let mut unwritten = Overlay::new();
        unwritten.extend(logged);
        Self {
            tree,
            large,
            log,
            unwritten,
            snapshots: Vec::new(),
            sweeps: Vec::new(),
        }
    }

    pub fn view(&self) -> View<'_> {
        self.view_through(&self.unwritten)
    }

    pub fn view_through<'a>(&'a self, overlay: &'a Overlay) -> View<'a> {
        View {
            db: &self.tree.db,
            large: &self.large,
            overlay,
        }
    }

    pub fn snapshot(&mut self) -> Snapshot {
        let snapshot = Arc::new(Mutex::new(self.unwritten.clone()));
        self.snapshots.push(Arc::downgrade(&snapshot));
        snapshot
    }

    pub fn keep_up(&mut self, sweep: Sweep) -> SharedSweep {
        let sweep = Arc::new(Mutex::new(sweep));
        self.sweeps.push(Arc::downgrade(&sweep));
        sweep
    }

    pub fn stage(&mut self, key: Vec<u8>, value: Option<Bytes>) {
        self.log.stage(&key, value.as_deref());
        self.unwritten.insert(key, value);
    }

    pub fn is_ahead_of_tree(&self) -> bool {
        !self.unwritten.is_empty()
    }

    /// Moves every write into the tree, whole or not at all, so that it outlasts a power cut.
    pub fn checkpoint(&mut self, serial: u64) -> anyhow::Result<()> {
        let mut writes = std::mem::take(&mut self.unwritten);
        writes.insert(vec![keys::SERIAL], Some(serial.to_string().into()));
        packs::join(&mut writes, &self.tree.db)?;
        self.keep_for_snapshots(&writes)?;
        let mut rows = Vec::with_capacity(writes.len());
        for write in writes {
            self.add_rows(write, &mut rows)?;
        }
        self.tree.write(rows.iter())?;
        self.tree.sync()?;
        for Replacement { key, new, .. } in &rows {
            if let ([keys::FILE, name @ ..], None) = (&key[..], new) {
                self.large.remove(&keys::text(name));
            }
        }
        self.sweeps.retain(|weak| weak.strong_count() > 0);
        for sweep in self.sweeps.iter().filter_map(Weak::upgrade) {
            (sweep.lock().unwrap_or_else(PoisonError::into_inner)).follow(&rows);
        }
        Ok(self.log.start_over(serial)?)
    }

    fn add_rows(&self, (key, value): Write, rows: &mut Vec<Replacement>) -> Result<()> {
        let stored = |key: &[u8]| self.tree.db.get(key).map_err(failing);
        let old = stored(&key)?;
        if let Some(file) = old.as_deref().map_or(Ok(None), chunks::reference)? {
            let (key, old) = (keys::file(&file.name), old.clone());
            rows.push(Replacement {
                key,
                old,
                new: None,
            });
        }
        let (new, further) = value.map(|value| self.place(&value, rows)).unzip();
        let further = further.unwrap_or_default();
        let (had, has) = (old.as_deref().map_or(0, chunks::further), further.len());
        let mut further = further.into_iter();
        for number in 0..had.max(has as u32) {
            let (key, new) = (keys::chunk(&key, number), further.next().map(IVec::from));
            let old = if number < had { stored(&key)? } else { None };
            rows.push(Replacement { key, old, new });
        }
        let new = new.map(IVec::from);
        // Many rows come and go between two checkpoints.
        if old != new {
            rows.push(Replacement { key, old, new });
        }
        Ok(())
    }

    /// The value's own row, and its further chunks.
    fn place(&self, value: &[u8], rows: &mut Vec<Replacement>) -> (Vec<u8>, Vec<Vec<u8>>) {
        // The tree takes any size, so a commit does not fail for want of a file descriptor.
        let Some(Ok(file)) = (value.len() > MAX_IN_TREE).then(|| self.large.write(value)) else {
            return chunks::cut(value);
        };
        let row = chunks::referring_to(&file);
        rows.push(Replacement {
            key: keys::file(&file.name),
            old: None,
            new: Some(row[..].into()),
        });
        (row, Vec::new())
    }

    /// A crash can leave the files of a checkpoint that was not made, or those that one has replaced.
    pub fn remove_stray_files(&self) {
        let is_stray = |name: &String| matches!(self.tree.db.get(keys::file(name)), Ok(None));
        for name in self.large.names().filter(is_stray) {
            self.large.remove(&name);
        }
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
