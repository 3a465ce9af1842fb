//! Temporary folders beside their final place, and the removal of those that a crash left behind.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use tempfile::TempDir;

/// Far longer than any time limit on the work done here.
const ABANDONED_AFTER: Duration = Duration::from_hours(6);

pub struct Scratch(PathBuf);

impl Scratch {
    pub fn below(folder: &Path) -> Self {
        Self(folder.join("scratch"))
    }

    pub fn folder(&self) -> io::Result<TempDir> {
        fs::create_dir_all(&self.0)?;
        TempDir::new_in(&self.0)
    }

    /// What cannot be removed now is tried again at the next checkout.
    pub async fn sweep(&self) {
        for entry in fs::read_dir(&self.0).into_iter().flatten().flatten() {
            let made = entry.metadata().and_then(|metadata| metadata.modified());
            if made.is_ok_and(|made| made.elapsed().is_ok_and(|age| age > ABANDONED_AFTER)) {
                let _ = tokio::fs::remove_dir_all(entry.path()).await;
            }
        }
    }
}
