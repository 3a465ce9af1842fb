//! Finds the files, notices when they change, and indexes them.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use mime_guess::mime;
use nightdesk_core::ranking::Ranking;
use nightdesk_core::secrets::Secrets;
use nightdesk_core::tool::Extent;
use tokio::runtime::Handle;
use walkdir::{DirEntry, WalkDir};

use super::passage::{self, Passage, Place};
use crate::documents::{self, Kind, Reading, Source, limits};

/// The index is held in memory.
const MAX_TOTAL_BYTES: usize = 32 << 20;

pub struct Folders {
    /// Roots start here, and files are named from here.
    pub base: PathBuf,
    pub roots: Vec<PathBuf>,
    /// The config, the files that it names, and the daemon's own folder.
    pub private: Vec<PathBuf>,
    pub secrets: Secrets,
}

pub struct Index {
    files: BTreeMap<PathBuf, Version>,
    /// Which passages are those of each file that could be read.
    spans: BTreeMap<PathBuf, Range<usize>>,
    pub passages: Vec<Passage>,
    pub ranking: Ranking,
    /// Why files were left out.
    pub left_out: Vec<String>,
}

/// Tells when a file has changed. It uses ctime, since `cp -p` and rsync keep the modification time.
#[derive(PartialEq)]
struct Version {
    bytes: u64,
    changed: (i64, i64),
}

impl Index {
    fn unchanged(&self, path: &Path, version: &Version) -> Option<&[Passage]> {
        let span = self
            .spans
            .get(path)
            .filter(|_| self.files.get(path) == Some(version))?;
        Some(&self.passages[span.clone()])
    }
}

impl Folders {
    /// It blocks, on a thread of the runtime's.
    pub fn refresh(&self, known: Option<Arc<Index>>) -> Arc<Index> {
        let (files, mut left_out) = self.list_files();
        if let Some(known) = known.as_ref().filter(|known| known.files == files) {
            return known.clone();
        }
        let (mut passages, mut spans, mut room) = (Vec::new(), BTreeMap::new(), MAX_TOTAL_BYTES);
        for (path, version) in &files {
            let name = path
                .strip_prefix(&self.base)
                .unwrap_or(path)
                .display()
                .to_string();
            let found = match known
                .as_ref()
                .and_then(|known| known.unchanged(path, version))
            {
                Some(passages) => Ok(passages.to_vec()),
                None => self.read(path, &name, version),
            };
            match found.and_then(|found| fit(found, &mut room)) {
                Ok(found) => {
                    spans.insert(path.clone(), passages.len()..passages.len() + found.len());
                    passages.extend(found);
                }
                Err(error) => left_out.push(format!("{name}: {error}")),
            }
        }
        for reason in &left_out {
            tracing::warn!("left out of the knowledge: {reason}");
        }
        let earlier = known.iter().flat_map(|known| &known.passages);
        let vectors: HashMap<_, _> = earlier.map(|old| (old.searched(), &old.vector)).collect();
        let texts: Vec<_> = passages.iter().map(Passage::searched).collect();
        for (passage, text) in passages.iter_mut().zip(&texts) {
            passage.vector = vectors.get(text).copied().cloned().unwrap_or_default();
        }
        Arc::new(Index {
            files,
            spans,
            passages,
            ranking: Ranking::of(&texts),
            left_out,
        })
    }

    fn read(&self, path: &Path, name: &str, version: &Version) -> Result<Vec<Passage>> {
        ensure!(
            version.bytes <= limits::FILE as u64,
            "it is larger than {} MiB",
            limits::FILE >> 20
        );
        let declared = mime_guess::from_path(path).first();
        let source = Source {
            name: name.to_owned(),
            declared,
            content: fs::read(path)?.into(),
        };
        let Reading::Text(text) = Handle::current().block_on(documents::read(&source))? else {
            bail!("it has no text, and may be a scan");
        };
        let is_plain = matches!(Kind::of(&source), Kind::Text);
        if let Extent::Partial(missing) = text.extent() {
            // Text in another charset would be found by no word. A document's other pages still serve.
            ensure!(!is_plain, "{missing}");
            tracing::warn!("only partly in the knowledge: {name}: {missing}");
        }
        ensure!(text.body.len() <= MAX_TOTAL_BYTES, too_much());
        let mut passages = Vec::new();
        for (place, part) in text.parts() {
            let place = match place {
                Some(place) => Place::Part(self.secrets.mask(place).into()),
                None if is_plain => Place::Lines,
                None => Place::Heading,
            };
            passages.extend(passage::split(name, &place, &self.secrets.mask(part)));
        }
        Ok(passages)
    }

    fn list_files(&self) -> (BTreeMap<PathBuf, Version>, Vec<String>) {
        let (mut files, mut left_out) = (BTreeMap::new(), Vec::new());
        let real = |path: &PathBuf| path.canonicalize().ok();
        let (private, base) = (
            Vec::from_iter(self.private.iter().filter_map(real)),
            real(&self.base),
        );
        // A TOML file beside the config is another config, with secrets that the mask does not know.
        let is_private = |path: &Path| {
            private.iter().any(|private| path == private)
                || (path.extension().is_some_and(|it| it == "toml")
                    && path.parent() == base.as_deref())
        };
        for root in self.roots.iter().map(|root| self.base.join(root)) {
            let home = root.canonicalize().unwrap_or_else(|_| root.clone());
            let is_wanted = |entry: &DirEntry| {
                let real = entry.path().canonicalize();
                let is_allowed = real.map_or(!entry.path_is_symlink(), |real| {
                    real.starts_with(&home) && !is_private(&real)
                });
                is_allowed && !is_hidden(entry) && !is_media(entry.path())
            };
            for entry in WalkDir::new(&root)
                .follow_links(true)
                .into_iter()
                .filter_entry(is_wanted)
            {
                match entry.and_then(|entry| Ok((entry.metadata()?, entry))) {
                    Ok((file, entry)) if file.is_file() => {
                        let (bytes, changed) = (file.len(), (file.ctime(), file.ctime_nsec()));
                        files.insert(entry.into_path(), Version { bytes, changed });
                    }
                    Ok(_) => {}
                    Err(error) => left_out.push(error.to_string()),
                }
            }
        }
        (files, left_out)
    }
}

fn fit(passages: Vec<Passage>, room: &mut usize) -> Result<Vec<Passage>> {
    *room = room
        .checked_sub(passages.iter().map(Passage::bytes).sum())
        .with_context(too_much)?;
    Ok(passages)
}

fn too_much() -> String {
    format!(
        "the knowledge would have more than {} MiB of text",
        MAX_TOTAL_BYTES >> 20
    )
}

pub fn is_hidden(entry: &DirEntry) -> bool {
    entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".")
}

/// Documents come with pictures, and nobody needs to be told that those hold no text.
fn is_media(path: &Path) -> bool {
    let guess = mime_guess::from_path(path).first();
    guess.is_some_and(|guess| guess.type_() == mime::IMAGE || guess.type_() == mime::FONT)
}
