//! Opens, writes and lets go of the store's folder.

use std::fs::{self, File, TryLockError};
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use nightdesk_core::store::{Commit, StoreError};
use nightdesk_host::clock::Clock;
use tempfile::TempDir;

use super::digest::Digest;
use super::disk::{Disk, Durability};
use super::keys;
use super::label::{LABEL, Label};
use super::large::LargeValues;
use super::log::{LOST_COMMITS, Log, ReplayError, Write};
use super::retired::Retired;
use super::state::State;
use super::sweep::Sweep;
use super::tree::{self, DATA, Tree};
use super::view::{Overlay, View, failing};
use crate::edit::LeaseEnd;
use crate::stored::mark_for_upgrade;
use crate::{FORMAT, OpenError, moved};

const LOG: &str = "log";
const TREE_PREFIX: &str = "tree-";
const RECORD_SERIAL_EVERY: Duration = Duration::from_secs(10);
/// Reading a larger tree would delay the start, so it is left to `verify`.
const MAX_VERIFIED_AT_START: u64 = 8 << 20;
const WRONG_DIGEST: &str = "its rows are not those that were written";
/// sled panics on some kinds of damage.
const PANICKED: &str = "sled cannot read it";

pub struct Folder {
    path: PathBuf,
    /// The directory itself, locked against other processes.
    directory: File,
    /// As it is to be written next.
    label: Label,
    recorded: Instant,
    /// Whether the tree has passed the serial number in the label's file.
    is_label_behind: bool,
    /// Why the store must not be used any further.
    pub failure: Option<String>,
}

impl Folder {
    pub fn open(path: &Path, clock: Arc<dyn Clock>) -> Result<(Self, State), OpenError> {
        let mut folder = Self::lock(path)?;
        moved::refuse_if_marked(path)?;
        folder.read_label(clock.now())?;
        let recovered = catch_unwind(AssertUnwindSafe(|| folder.recover(clock)));
        let mut state = recovered.unwrap_or_else(|_| Err(folder.damaged(PANICKED)))?;
        let upgraded = folder.upgrade(&mut state);
        upgraded.map_err(|error| folder.unusable(io::Error::other(error)))?;
        state
            .revoke_leases(LeaseEnd::Crash)
            .map_err(|error| folder.damaged(error))?;
        if folder.label.serial == 0 || state.disk.is_ahead_of_tree() {
            let written = folder.checkpoint(&mut state.disk, Durability::Recorded);
            written.map_err(|error| folder.unusable(io::Error::other(error)))?;
        }
        folder.remove_other_trees();
        state.disk.remove_stray_files();
        Ok((folder, state))
    }

    /// The label changes first, so that an older release never meets what it cannot read. It says
    /// that the data is old until the mark in the tree does.
    fn upgrade(&mut self, state: &mut State) -> anyhow::Result<()> {
        if self.label.is_upgrading {
            self.write_label()?;
            state.edit(|edit| edit.commit(Commit::of([mark_for_upgrade()])))?;
            self.checkpoint(&mut state.disk, Durability::Synced)?;
            state.disk.log.trim()?;
            self.label.is_upgrading = false;
            self.write_label()?;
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
        disk.checkpoint(self.label.serial + 1)?;
        self.label.serial += 1;
        self.is_label_behind = durability < Durability::Recorded;
        if !self.is_label_behind {
            self.recorded = Instant::now();
            // The tree has also reached the old label's serial number, so a failure is harmless.
            drop(self.write_label());
        }
        Ok(())
    }

    /// Moves all that the log has into the tree, and leaves no trace of it in the file.
    pub fn empty_log(&mut self, disk: &mut Disk) -> Result<(), StoreError> {
        let written = self.write(disk, Durability::Recorded);
        let emptied = written.and_then(|()| Ok(disk.log.trim()?));
        emptied.map_err(|error| self.fail_on_write(&error))
    }

    /// What a failed write or sync has left on the disk is known only after recovery.
    pub fn fail_on_write(&mut self, error: &dyn std::fmt::Display) -> StoreError {
        let reason =
            format!("cannot write to the store: {error}; mend that, then restart nightdesk");
        StoreError::Failing(self.failure.insert(reason).clone())
    }

    /// Reads a slice, and says whether it was the last.
    pub fn advance(&mut self, sweep: &mut Sweep, disk: &Disk) -> Result<bool, StoreError> {
        let cause = match catch_unwind(AssertUnwindSafe(|| sweep.advance(&disk.tree))) {
            Ok(Ok(true)) if sweep.digest != disk.tree.digest => WRONG_DIGEST.to_owned(),
            Ok(Ok(is_at_end)) => return Ok(is_at_end),
            Ok(Err(error)) if tree::is_damage(&error) => error.to_string(),
            Ok(Err(error)) => return Err(failing(error)),
            Err(_) => PANICKED.to_owned(),
        };
        Err(self.fail_on_damage(cause))
    }

    /// Ends the use of the store for good.
    pub fn fail_on_damage(&mut self, cause: String) -> StoreError {
        let reason = self.damaged(&cause).to_string();
        self.label.damage = Some(cause);
        // Without it, the next daemon finds the damage again.
        drop(self.write_label());
        StoreError::Failing(self.failure.insert(reason).clone())
    }

    pub fn tree_begun(&self) -> Option<Timestamp> {
        self.label.begun
    }

    pub fn place_for_tree(&self) -> io::Result<TempDir> {
        TempDir::with_prefix_in(TREE_PREFIX, &self.path)
    }

    /// Goes on with `copy`, which is in `place`, is synced, and has the rows of the tree in use.
    pub fn move_to(
        &mut self,
        mut place: TempDir,
        copy: Tree,
        begun: Timestamp,
        disk: &mut Disk,
    ) -> anyhow::Result<Retired> {
        File::open(place.path().join("conf"))?.sync_all()?;
        File::open(place.path())?.sync_all()?;
        self.directory.sync_all()?;
        let name = place.path().file_name();
        let label = Label {
            tree: name.map(|name| name.to_string_lossy().into_owned()),
            begun: Some(begun),
            ..self.label.clone()
        };
        label.draft(&self.path)?;
        // From here on, the next start may want either tree.
        place.disable_cleanup(true);
        Label::publish(&self.path, &self.directory).map_err(|error| self.fail_on_write(&error))?;
        let retired = Retired::new(std::mem::replace(&mut disk.tree, copy), self.tree_path());
        self.label = label;
        Ok(retired)
    }

    /// A crash during a compaction leaves two.
    fn remove_other_trees(&self) {
        let inside = self.path.read_dir().into_iter().flatten().flatten();
        let copies = inside.filter(|it| it.file_name().to_string_lossy().starts_with(TREE_PREFIX));
        let places = copies.map(|it| it.path()).chain([self.path.clone()]);
        for place in places.filter(|place| *place != self.tree_path()) {
            tree::remove(&place);
        }
    }

    fn tree_path(&self) -> PathBuf {
        self.path
            .join(self.label.tree.as_deref().unwrap_or_default())
    }

    pub fn release(self) {
        tree::wait_until_closed(&self.tree_path());
        drop(self.directory.unlock());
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
                label: Label::default(),
                recorded: Instant::now(),
                is_label_behind: false,
                failure: None,
            }),
            Err(TryLockError::WouldBlock) => Err(OpenError::InUse),
            Err(TryLockError::Error(cause)) => Err(unusable(cause)),
        }
    }

    fn read_label(&mut self, now: Timestamp) -> Result<(), OpenError> {
        self.label = match fs::read(self.path.join(LABEL)) {
            Ok(text) => serde_json::from_slice(&text)
                .map_err(|error| self.damaged(format!("{LABEL} cannot be read: {error}")))?,
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                return Err(self.unusable(error));
            }
            Err(_) if self.has_any_tree() => {
                return Err(self.damaged(format!("{LABEL} is missing")));
            }
            Err(_) => return self.create(now).map_err(|cause| self.unusable(cause)),
        };
        if self.label.format > FORMAT {
            return Err(OpenError::Newer {
                found: self.label.format,
                known: FORMAT,
            });
        }
        if let Some(cause) = &self.label.damage {
            return Err(self.damaged(cause));
        }
        if self.label.serial > 0 && !has_data(&self.tree_path()) {
            return Err(self.damaged(format!("the file `{DATA}` is missing or empty")));
        }
        self.label.is_upgrading |= self.label.format < FORMAT;
        self.label.format = FORMAT;
        Ok(())
    }

    fn has_any_tree(&self) -> bool {
        let mut inside = self.path.read_dir().into_iter().flatten().flatten();
        has_data(&self.path) || inside.any(|entry| has_data(&entry.path()))
    }

    /// The label comes first, so that a creation that was cut short is simply done again.
    fn create(&mut self, now: Timestamp) -> io::Result<()> {
        (self.label.format, self.label.begun) = (FORMAT, Some(now));
        self.write_label()?;
        for above in self.path.canonicalize()?.ancestors().skip(1).take(2) {
            // A directory that cannot be read was not made by us, and so is not new.
            if let Ok(directory) = File::open(above) {
                directory.sync_all()?;
            }
        }
        Ok(())
    }

    fn write_label(&self) -> io::Result<()> {
        self.label.write(&self.path, &self.directory)
    }

    fn recover(&mut self, clock: Arc<dyn Clock>) -> Result<State, OpenError> {
        let mut tree = Tree::open(&self.tree_path()).map_err(|error| self.refusal(error))?;
        let large = LargeValues::in_store(&self.path);
        let view = View {
            db: &tree.db,
            large: &large,
            overlay: &Overlay::new(),
        };
        let reached = view.parsed(&[keys::SERIAL]);
        let reached = reached.map_err(|error| self.damaged(error))?.unwrap_or(0);
        if reached < self.label.serial {
            return Err(self.damaged(LOST_COMMITS));
        }
        self.label.serial = reached;
        let size = tree.file_size().map_err(|cause| self.unusable(cause))?;
        if self.label.is_upgrading {
            tree.digest = self.digest_of(&tree)?;
        } else if size <= MAX_VERIFIED_AT_START && self.digest_of(&tree)? != tree.digest {
            return Err(self.damaged(WRONG_DIGEST));
        }
        let (log, logged) = self.open_log().map_err(|error| match error {
            ReplayError::Io(cause) => self.unusable(cause),
            ReplayError::Damaged(cause) => self.damaged(cause),
        })?;
        State::load(Disk::new(tree, large, log, logged), clock).map_err(|error| self.damaged(error))
    }

    fn digest_of(&self, tree: &Tree) -> Result<Digest, OpenError> {
        Sweep::digest_of(tree).map_err(|error| self.refusal(error))
    }

    fn open_log(&self) -> Result<(Log, Vec<Write>), ReplayError> {
        let mut log = Log::open(&self.path.join(LOG))?;
        // The file may be new.
        self.directory.sync_all()?;
        let logged = match self.label.serial {
            // A new tree must not inherit the log of one that was deleted.
            0 => {
                log.start_over(0)?;
                log.trim()?;
                Vec::new()
            }
            serial if self.label.is_upgrading => log.replay_format_1(serial)?,
            serial => log.replay(serial)?,
        };
        Ok((log, logged))
    }

    fn refusal(&self, error: sled::Error) -> OpenError {
        match error {
            sled::Error::Io(cause) if cause.to_string().contains("could not acquire lock") => {
                OpenError::InUse
            }
            error if tree::is_damage(&error) => self.damaged(error),
            error => self.unusable(error.into()),
        }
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

fn has_data(tree: &Path) -> bool {
    tree.join(DATA).metadata().is_ok_and(|data| data.len() > 0)
}
