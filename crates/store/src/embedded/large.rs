//! Large values, each in a file of its own. sled would keep several copies of them in memory.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use nightdesk_core::store::StoreError;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use crate::stored::Result;

/// The most that goes into the tree.
pub const MAX_IN_TREE: usize = 1 << 20;

/// What the tree has in a large value's place.
#[derive(Serialize, Deserialize)]
pub struct Reference {
    pub name: String,
    crc32: u32,
}

pub struct LargeValues {
    folder: PathBuf,
}

impl LargeValues {
    pub fn in_store(store: &Path) -> Self {
        let folder = store.join("large");
        Self { folder }
    }

    /// The file outlasts a power cut.
    pub fn write(&self, value: &[u8]) -> io::Result<Reference> {
        fs::create_dir_all(&self.folder)?;
        let mut file = NamedTempFile::with_prefix_in("value-", &self.folder)?;
        file.write_all(value)?;
        file.as_file().sync_data()?;
        for folder in self.folder.ancestors().take(2) {
            File::open(folder)?.sync_all()?;
        }
        let (_, path) = file.keep()?;
        Ok(Reference {
            name: path.file_name().unwrap_or_default().display().to_string(),
            crc32: crc32fast::hash(value),
        })
    }

    pub fn read(&self, Reference { name, crc32 }: &Reference) -> Result<Vec<u8>> {
        let damaged = |how| StoreError::Unreadable(format!("the file `large/{name}` {how}"));
        match fs::read(self.folder.join(name)) {
            Ok(value) if crc32fast::hash(&value) == *crc32 => Ok(value),
            Ok(_) => Err(damaged("has changed")),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(damaged("is missing")),
            Err(error) => Err(StoreError::Failing(format!(
                "cannot read the store: {error}"
            ))),
        }
    }

    /// What is left goes at the next start.
    pub fn remove(&self, name: &str) {
        drop(fs::remove_file(self.folder.join(name)));
    }

    pub fn names(&self) -> impl Iterator<Item = String> {
        let entries = self.folder.read_dir().into_iter().flatten().flatten();
        entries.map(|entry| entry.file_name().display().to_string())
    }
}
