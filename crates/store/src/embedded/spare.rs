//! A copy of the store's files, as sled's attempt at recovery may change them.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

pub struct Spare {
    folder: PathBuf,
    copy: PathBuf,
}

impl Spare {
    /// Removes any copy that a crash has left.
    pub fn of(folder: &Path) -> Self {
        let (folder, copy) = (folder.to_owned(), folder.join("spare"));
        drop(fs::remove_dir_all(&copy));
        Self { folder, copy }
    }

    pub fn fill(&self) -> io::Result<()> {
        fs::create_dir(&self.copy)?;
        for name in files(&self.folder)? {
            fs::copy(self.folder.join(&name), self.copy.join(&name))?;
        }
        Ok(())
    }

    pub fn put_back(self) -> io::Result<()> {
        let kept = files(&self.copy)?;
        for name in &kept {
            File::open(self.copy.join(name))?.sync_all()?;
            fs::rename(self.copy.join(name), self.folder.join(name))?;
        }
        for name in files(&self.folder)? {
            if !kept.contains(&name) {
                fs::remove_file(self.folder.join(name))?;
            }
        }
        self.discard()
    }

    pub fn discard(self) -> io::Result<()> {
        fs::remove_dir_all(self.copy)
    }
}

fn files(folder: &Path) -> io::Result<Vec<std::ffi::OsString>> {
    let mut names = Vec::new();
    for entry in folder.read_dir()? {
        let entry = entry?;
        if entry.file_type()?.is_file() {
            names.push(entry.file_name());
        }
    }
    Ok(names)
}
