//! Finds the files, notices when they change, and indexes them.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use mime_guess::mime;
use nightdesk_triggers::support::Secrets;
use nightdesk_triggers::support::text::without_bom;
use walkdir::{DirEntry, WalkDir};

use super::passage::{self, Passage};
use crate::recall::ranking::Ranking;

/// The index is held in memory.
const MAX_TOTAL_BYTES: u64 = 32 << 20;

pub struct Folders {
    /// Roots start here, and files are named from here.
    pub base: PathBuf,
    pub roots: Vec<PathBuf>,
    /// The daemon's own folder, which holds what strangers sent.
    pub excluded: PathBuf,
    pub secrets: Secrets,
}

pub struct Index {
    files: BTreeMap<PathBuf, Stamp>,
    pub passages: Vec<Passage>,
    pub ranking: Ranking,
    /// Why files were left out.
    pub faults: Vec<String>,
}

/// The time is that of the inode, which a copy that keeps the modification time still moves.
#[derive(PartialEq)]
struct Stamp {
    bytes: u64,
    changed: (i64, i64),
}

impl Folders {
    pub fn refresh(&self, known: Option<Arc<Index>>) -> Arc<Index> {
        let (files, mut faults) = self.survey();
        if let Some(known) = known.as_ref().filter(|known| known.files == files) {
            return known.clone();
        }
        let (mut passages, mut room) = (Vec::new(), MAX_TOTAL_BYTES);
        for (path, stamp) in &files {
            let name = path
                .strip_prefix(&self.base)
                .unwrap_or(path)
                .display()
                .to_string();
            match read(path, stamp, &mut room) {
                Ok(text) => passages.extend(passage::split(
                    &name,
                    &self.secrets.mask(without_bom(&text)),
                )),
                Err(error) => faults.push(format!("{name}: {error}")),
            }
        }
        for fault in &faults {
            tracing::warn!("left out of the knowledge: {fault}");
        }
        let earlier = known.iter().flat_map(|known| &known.passages);
        let vectors: HashMap<_, _> = earlier.map(|old| (old.searched(), &old.vector)).collect();
        let texts: Vec<_> = passages.iter().map(Passage::searched).collect();
        for (passage, text) in passages.iter_mut().zip(&texts) {
            passage.vector = vectors.get(text).copied().cloned().unwrap_or_default();
        }
        Arc::new(Index {
            files,
            passages,
            ranking: Ranking::of(&texts),
            faults,
        })
    }

    fn survey(&self) -> (BTreeMap<PathBuf, Stamp>, Vec<String>) {
        let (mut files, mut faults) = (BTreeMap::new(), Vec::new());
        for root in self.roots.iter().map(|root| self.base.join(root)) {
            let home = root.canonicalize().unwrap_or_else(|_| root.clone());
            let is_wanted = |entry: &DirEntry| {
                let leads_out = entry.path_is_symlink()
                    && !entry
                        .path()
                        .canonicalize()
                        .is_ok_and(|real| real.starts_with(&home));
                !leads_out
                    && !is_hidden(entry)
                    && !is_media(entry.path())
                    && entry.path() != self.excluded
            };
            for entry in WalkDir::new(&root)
                .follow_links(true)
                .into_iter()
                .filter_entry(is_wanted)
            {
                match entry.and_then(|entry| Ok((entry.metadata()?, entry))) {
                    Ok((file, entry)) if file.is_file() => {
                        let (bytes, changed) = (file.len(), (file.ctime(), file.ctime_nsec()));
                        files.insert(entry.into_path(), Stamp { bytes, changed });
                    }
                    Ok(_) => {}
                    Err(error) => faults.push(error.to_string()),
                }
            }
        }
        (files, faults)
    }
}

fn read(path: &Path, stamp: &Stamp, room: &mut u64) -> Result<String> {
    ensure!(
        stamp.bytes <= *room,
        "the knowledge would be larger than {} MiB",
        MAX_TOTAL_BYTES >> 20
    );
    let text = fs::read_to_string(path)?;
    *room -= stamp.bytes;
    Ok(text)
}

pub fn is_hidden(entry: &DirEntry) -> bool {
    entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".")
}

/// Documents come with pictures, and nobody needs to be told that those hold no text.
fn is_media(path: &Path) -> bool {
    let guess = mime_guess::from_path(path).first();
    guess.is_some_and(|guess| guess.type_() == mime::IMAGE || guess.type_() == mime::FONT)
}
