//! Opens, writes and lets go of the store's folder, without ever harming what is in it.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use nightdesk_core::store::Commit;
use nightdesk_host::clock::Clock;
use rustix::fs::Dir;

use super::disk::{Disk, Durability};
use super::label::{LABEL, Label, checksum_of};
use super::log::Log;
use super::spare::Spare;
use super::state::State;
use crate::edit::LeaseEnd;
use crate::stored::mark_for_upgrade;
use crate::{FORMAT, OpenError, moved};

const DATA: &str = "db";
const LOG: &str = "log";
const CACHE_BYTES: u64 = 4 << 20;
/// sled's own flusher is left on only because it also reclaims space.
const CLEAN_EVERY_MS: u64 = 5000;
const RECORD_SERIAL_EVERY: Duration = Duration::from_secs(10);
/// A larger store gets no spare copy and no checksum, which would delay every start and stop.
const MAX_GUARDED_BYTES: u64 = 256 << 20;

pub struct Folder {
    path: PathBuf,
    /// The directory itself, locked against other processes.
    directory: File,
    format: u32,
    serial: u64,
    recorded: Instant,
    /// Whether the tree has passed the serial number in the label.
    is_label_behind: bool,
}

impl Folder {
    pub fn open(path: &Path, clock: Arc<dyn Clock>) -> Result<(Self, State), OpenError> {
        let mut folder = Self::lock(path)?;
        moved::refuse_if_marked(path)?;
        let is_new = folder.read_label()?;
        let spare = if is_new { None } else { folder.spare_copy() };
        // sled panics on some kinds of damage.
        let recover = std::panic::AssertUnwindSafe(|| folder.recover(clock));
        let recovered = std::panic::catch_unwind(recover);
        let recovered = recovered.unwrap_or_else(|_| Err(folder.damaged("sled cannot read it")));
        let tidied = match recovered {
            Ok(_) => spare.map_or(Ok(()), Spare::discard),
            Err(_) => spare.map_or(Ok(()), Spare::put_back),
        };
        tidied.map_err(|cause| folder.unusable(cause))?;
        let mut state = recovered?;
        let upgraded = folder.upgrade(&mut state);
        upgraded.map_err(|error| folder.unusable(io::Error::other(error)))?;
        state
            .revoke_leases(LeaseEnd::Crash)
            .map_err(|error| folder.damaged(error))?;
        if is_new || state.disk.is_ahead_of_tree() {
            let written = folder.checkpoint(&mut state.disk, Durability::Recorded);
            written.map_err(|error| folder.unusable(io::Error::other(error)))?;
        }
        Ok((folder, state))
    }

    /// Before any commit, so that an older release never meets what it cannot read. The mark is
    /// synced first, as nothing else will say that the data is old once the label has changed.
    fn upgrade(&mut self, state: &mut State) -> anyhow::Result<()> {
        if self.format < FORMAT {
            state.edit(|edit| edit.commit(Commit::of([mark_for_upgrade()])))?;
            self.checkpoint(&mut state.disk, Durability::Synced)?;
            self.format = FORMAT;
            self.write_label(None)?;
        }
        Ok(())
    }

    /// Stores all that is staged, whole or not at all.
    pub fn write(&mut self, disk: &mut Disk, mut durability: Durability) -> anyhow::Result<()> {
        if !self.is_label_behind && !disk.is_ahead_of_tree() {
            return Ok(());
        }
        if self.recorded.elapsed() > RECORD_SERIAL_EVERY {
            durability = Durability::Recorded;
        }
        if durability == Durability::Recorded || disk.log.is_full() {
            return self.checkpoint(disk, durability);
        }
        disk.log.append()?;
        if durability == Durability::Synced {
            disk.log.sync()?;
        }
        Ok(())
    }

    fn checkpoint(&mut self, disk: &mut Disk, durability: Durability) -> anyhow::Result<()> {
        self.serial += 1;
        disk.checkpoint(self.serial)?;
        self.is_label_behind = durability < Durability::Recorded;
        if !self.is_label_behind {
            self.recorded = Instant::now();
            // The tree has also reached the old label's serial number, so a failure is harmless.
            drop(self.write_label(None));
        }
        Ok(())
    }

    /// sled's threads may hold its lock for a moment after it is dropped.
    pub fn release(self) {
        // Closing would not end the lock while a child that was just forked shares the file.
        let is_unlocked = |data: File| data.try_lock().is_ok() && data.unlock().is_ok();
        let is_free = || File::open(self.path.join(DATA)).map_or(true, is_unlocked);
        for _ in 0..500 {
            if is_free() {
                // Without a checksum, the next start is like one after a crash.
                drop(self.record_checksum());
                break;
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        drop(self.directory.unlock());
    }

    fn record_checksum(&self) -> io::Result<()> {
        let data = File::open(self.path.join(DATA))?;
        if data.metadata()?.len() > MAX_GUARDED_BYTES {
            return Ok(());
        }
        data.sync_data()?;
        self.write_label(Some(checksum_of(data)?))
    }

    /// Refuses a data file that has changed since a clean stop.
    fn verify_checksum(&self, recorded: u32) -> Result<(), OpenError> {
        let found = File::open(self.path.join(DATA)).and_then(checksum_of);
        if found.map_err(|cause| self.unusable(cause))? != recorded {
            return Err(self.damaged(format!("the file `{DATA}` has changed since the last stop")));
        }
        Ok(())
    }

    fn lock(path: &Path) -> Result<Self, OpenError> {
        let unusable = |cause| OpenError::Folder {
            folder: path.to_owned(),
            cause,
        };
        let mut builder = fs::DirBuilder::new();
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(path).map_err(unusable)?;
        let directory = File::open(path).map_err(unusable)?;
        match directory.try_lock() {
            Ok(()) => Ok(Self {
                path: path.to_owned(),
                directory,
                format: FORMAT,
                serial: 0,
                recorded: Instant::now(),
                is_label_behind: false,
            }),
            Err(TryLockError::WouldBlock) => Err(OpenError::InUse),
            Err(TryLockError::Error(cause)) => Err(unusable(cause)),
        }
    }

    /// Says whether the store is still to be made.
    fn read_label(&mut self) -> Result<bool, OpenError> {
        let has_data = self
            .path
            .join(DATA)
            .metadata()
            .is_ok_and(|data| data.len() > 0);
        let label: Label = match fs::read(self.path.join(LABEL)) {
            Ok(text) => serde_json::from_slice(&text)
                .map_err(|error| self.damaged(format!("{LABEL} cannot be read: {error}")))?,
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                return Err(self.unusable(error));
            }
            Err(_) if has_data => return Err(self.damaged(format!("{LABEL} is missing"))),
            Err(_) => {
                return self
                    .create()
                    .map(|()| true)
                    .map_err(|cause| self.unusable(cause));
            }
        };
        if label.format > FORMAT {
            return Err(OpenError::Newer {
                found: label.format,
                known: FORMAT,
            });
        }
        if label.serial > 0 && !has_data {
            return Err(self.damaged(format!("the file `{DATA}` is missing or empty")));
        }
        (self.format, self.serial) = (label.format, label.serial);
        if let Some(recorded) = label.checksum {
            self.verify_checksum(recorded)?;
            self.write_label(None)
                .map_err(|cause| self.unusable(cause))?;
        }
        Ok(label.serial == 0)
    }

    /// The label comes first, so that a creation that was cut short is simply done again.
    fn create(&self) -> io::Result<()> {
        self.write_label(None)?;
        for above in self.path.canonicalize()?.ancestors().skip(1).take(2) {
            // A directory that cannot be read was not made by us, and so is not new.
            if let Ok(directory) = File::open(above) {
                directory.sync_all()?;
            }
        }
        Ok(())
    }

    fn write_label(&self, checksum: Option<u32>) -> io::Result<()> {
        let label = Label {
            format: self.format,
            serial: self.serial,
            checksum,
        };
        label.write(&self.path, &self.directory)
    }

    fn recover(&mut self, clock: Arc<dyn Clock>) -> Result<State, OpenError> {
        self.prepare_for_sled()
            .map_err(|cause| self.unusable(cause))?;
        let config = sled::Config::new()
            .path(&self.path)
            .cache_capacity(CACHE_BYTES)
            .flush_every_ms(Some(CLEAN_EVERY_MS));
        let db = config.open().map_err(|error| match error {
            sled::Error::Io(cause) if cause.to_string().contains("could not acquire lock") => {
                OpenError::InUse
            }
            sled::Error::Io(cause) if cause.raw_os_error().is_some() => self.unusable(cause),
            other => self.damaged(other),
        })?;
        let data = File::open(self.path.join(DATA)).map_err(|cause| self.unusable(cause))?;
        let blobs = File::open(self.path.join("blobs")).and_then(|blobs| Ok(Dir::new(blobs)?));
        let blobs = blobs.map_err(|cause| self.unusable(cause))?;
        let log = self.open_log().map_err(|cause| self.unusable(cause))?;
        let mut disk = Disk::new(db, data, blobs, log);
        let reached = disk.serial().map_err(|error| self.damaged(error))?;
        if reached < self.serial {
            return Err(self.damaged("it has lost commits that were once on the disk"));
        }
        self.serial = reached;
        disk.replay_log(reached)
            .map_err(|cause| self.unusable(cause))?;
        State::load(disk, clock).map_err(|error| self.damaged(error))
    }

    /// sled writes a snapshot of its data file at each start, and needs help to outlast a crash there.
    fn prepare_for_sled(&self) -> io::Result<()> {
        for entry in self.path.read_dir()? {
            let path = entry?.path();
            if path
                .extension()
                .is_some_and(|extension| extension == "generating")
            {
                // sled would take this half-written snapshot for the latest, and refuse the store.
                fs::remove_file(path)?;
            } else if path.ends_with(DATA) {
                // A killed process may have left unsynced writes, which the snapshot will refer to.
                File::open(path)?.sync_data()?;
            }
        }
        Ok(())
    }

    fn open_log(&self) -> io::Result<Log> {
        let log = Log::open(&self.path.join(LOG))?;
        // The file may be new.
        self.directory.sync_all()?;
        Ok(log)
    }

    /// If the store is small enough, and there is room.
    fn spare_copy(&self) -> Option<Spare> {
        let spare = Spare::of(&self.path);
        let size = self.path.join(DATA).metadata().ok()?.len();
        let stats = rustix::fs::fstatvfs(&self.directory).ok()?;
        let room = stats.f_bavail.saturating_mul(stats.f_frsize) / 4;
        (size <= MAX_GUARDED_BYTES.min(room) && spare.fill().is_ok()).then_some(spare)
    }

    fn damaged(&self, cause: impl ToString) -> OpenError {
        OpenError::Damaged {
            folder: self.path.clone(),
            cause: cause.to_string(),
        }
    }

    fn unusable(&self, cause: io::Error) -> OpenError {
        OpenError::Folder {
            folder: self.path.clone(),
            cause,
        }
    }
}
