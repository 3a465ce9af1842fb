//! Keeps a command from filling the disk.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use nightdesk_core::units::Size;
use nightdesk_host::disk::Space;
use walkdir::WalkDir;

use super::paths::SHM;
use super::plan::Plan;

/// What an empty file counts as, so that their number has a limit too.
const LEAST_BYTES: u64 = 4096;
const LEAST_PAUSE: Duration = Duration::from_secs(2);

/// Counting a large workspace takes long, so in between the disk's free space stands in for it.
pub struct DiskWatch {
    /// The workspace, and then the run's temporary folders.
    folders: Vec<PathBuf>,
    limit: u64,
    first: Count,
    latest: Count,
}

#[derive(Clone, Copy)]
struct Count {
    used: u64,
    space: Space,
    stale_at: Instant,
}

impl DiskWatch {
    pub fn new(plan: &Plan) -> Self {
        let mut folders = vec![
            plan.workspace.clone(),
            plan.scratch.tmp.clone(),
            plan.scratch.home.clone(),
        ];
        folders.extend(plan.paths.private.iter().find(|it| *it == SHM).cloned());
        let first = Count::of(&folders);
        Self {
            folders,
            limit: plan.quota.disk,
            first,
            latest: first,
        }
    }

    /// Why the command may not write at all. It still runs, so that it can delete.
    pub fn full_from_the_start(&self) -> Option<String> {
        if self.first.used > self.limit {
            Some(format!("the workspace holds more than {}", self.setting()))
        } else if !self.first.space.has_room_for(0) {
            Some("the disk is nearly full".to_owned())
        } else {
            None
        }
    }

    /// What the command did, if it must be stopped.
    pub fn limit_passed(&mut self) -> Option<String> {
        let (space, most) = (space(&self.folders), self.limit.max(self.first.used));
        let reserve = space.reserve();
        // On a disk that was nearly full already, others' writes must not stop a command that deletes.
        let floor = match self.first.space.has_room_for(0) {
            true => reserve,
            false => self.first.space.free / 2,
        };
        if space.free < floor {
            let reserve = Size(reserve as usize);
            return Some(format!("left less than {reserve} free on the disk"));
        }
        let taken = self.latest.space.free.saturating_sub(space.free);
        if self.latest.used + taken > most || Instant::now() > self.latest.stale_at {
            self.latest = Count::of(&self.folders);
        }
        (self.latest.used > most).then(|| format!("filled more than {}", self.setting()))
    }

    fn setting(&self) -> String {
        format!("{} (`sandbox.disk`)", Size(self.limit as usize))
    }
}

impl Count {
    fn of(folders: &[PathBuf]) -> Self {
        let (began, space) = (Instant::now(), space(folders));
        let entries = folders.iter().flat_map(WalkDir::new).flatten();
        let sizes = entries.filter_map(|it| it.metadata().ok()).map(|file| {
            let names = if file.is_dir() { 1 } else { file.nlink() };
            (file.blocks() * 512 / names.max(1)).max(LEAST_BYTES)
        });
        Self {
            used: sizes.sum(),
            space,
            stale_at: Instant::now() + LEAST_PAUSE.max(began.elapsed() * 20),
        }
    }
}

/// A disk that does not tell its size is never full.
fn space(folders: &[PathBuf]) -> Space {
    Space::at(&folders[0]).unwrap_or(Space { size: 0, free: 0 })
}
