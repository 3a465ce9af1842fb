//! One sled database, and the digest of its rows.
//!
//! sled drops or skips a damaged stretch of its data, in silence. So each batch stores the digest
//! that the rows must have from then on.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::Duration;

use rustix::fs::Dir;
use sled::IVec;

use super::digest::Digest;
use super::keys;

pub const DATA: &str = "db";
const CACHE_BYTES: u64 = 4 << 20;
/// sled's own flusher is left on only because it also frees segments for reuse.
const CLEAN_EVERY_MS: u64 = 5000;

/// What becomes of one row. `None` is absence.
pub struct Replacement {
    pub key: Vec<u8>,
    pub old: Option<IVec>,
    pub new: Option<IVec>,
}

pub struct Tree {
    pub db: sled::Db,
    /// Of every row but its own.
    pub digest: Digest,
    /// sled's data file, opened a second time to sync it.
    file: File,
    /// Kept open, so that a commit never needs a free file descriptor.
    blobs: Dir,
}

impl Tree {
    pub fn open(folder: &Path) -> sled::Result<Self> {
        prepare_for_sled(folder)?;
        let config = sled::Config::new()
            .path(folder)
            .cache_capacity(CACHE_BYTES)
            .flush_every_ms(Some(CLEAN_EVERY_MS));
        let db = config.open()?;
        // One that is lost counts as that of no rows, which the next sweep finds untrue.
        let digest = db.get([keys::DIGEST])?;
        let digest = digest.and_then(|json| serde_json::from_slice(&json).ok());
        Ok(Self {
            db,
            digest: digest.unwrap_or_default(),
            file: File::open(folder.join(DATA))?,
            blobs: Dir::new(File::open(folder.join("blobs"))?).map_err(io::Error::from)?,
        })
    }

    /// Whole or not at all.
    pub fn write<'a>(&mut self, rows: impl Iterator<Item = &'a Replacement>) -> sled::Result<()> {
        let mut batch = sled::Batch::default();
        for Replacement { key, old, new } in rows {
            self.digest.replace(key, old.as_deref(), new.as_deref());
            match new {
                Some(value) => batch.insert(&key[..], value),
                None => batch.remove(&key[..]),
            }
        }
        let digest = serde_json::to_vec(&self.digest).map_err(io::Error::from)?;
        batch.insert(&[keys::DIGEST], digest);
        self.db.apply_batch(batch)
    }

    /// Makes what is written outlast a power cut, which sled's own `flush` does not.
    pub fn sync(&mut self) -> sled::Result<()> {
        self.db.flush()?;
        // Hundreds of very long keys could still make a page too large for the data file.
        self.blobs.rewind();
        // Every directory has `.` and `..`.
        if self.blobs.by_ref().nth(2).is_some() {
            rustix::fs::syncfs(&self.file).map_err(io::Error::from)?;
        }
        Ok(self.file.sync_data()?)
    }

    pub fn file_size(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    pub fn free_space(&self) -> io::Result<u64> {
        let stats = rustix::fs::fstatvfs(&self.file)?;
        // A file system that has no size, as some in memory do, is never full.
        Ok(match stats.f_blocks {
            0 => u64::MAX,
            _ => stats.f_bavail.saturating_mul(stats.f_frsize),
        })
    }
}

/// Whether sled has failed on what it read, and not on a call to the system.
pub fn is_damage(error: &sled::Error) -> bool {
    !matches!(error, sled::Error::Io(cause) if cause.raw_os_error().is_some())
}

/// Removes sled's files, and their folder if it holds nothing else.
pub fn remove(folder: &Path) {
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        if [DATA, "conf", "blobs"].contains(&&*name) || name.starts_with("snap.") {
            drop(fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path())));
        }
    }
    drop(fs::remove_dir(folder));
}

/// sled's threads may hold its lock for a moment after it is dropped.
pub fn wait_until_closed(folder: &Path) {
    // Closing would not end the lock while a child that was just forked shares the file.
    let is_unlocked = |data: File| data.try_lock().is_ok() && data.unlock().is_ok();
    for _ in 0..500 {
        if File::open(folder.join(DATA)).map_or(true, is_unlocked) {
            break;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// sled writes a snapshot of its data file at each start, and needs help to outlast a crash there.
fn prepare_for_sled(folder: &Path) -> io::Result<()> {
    for entry in folder.read_dir()? {
        let path = entry?.path();
        if path.extension().is_some_and(|it| it == "generating") {
            // sled would take this half-written snapshot for the latest, and refuse the store.
            fs::remove_file(path)?;
        } else if path.ends_with(DATA) {
            // A killed process may have left unsynced writes, which the snapshot will refer to.
            File::open(path)?.sync_data()?;
        }
    }
    Ok(())
}
