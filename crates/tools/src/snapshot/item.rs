//! The things in a workspace, as found on disk or as saved.

use std::collections::BTreeMap;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use cap_std::fs::{Dir, Metadata, MetadataExt};
use nightdesk_host::workspace::{entries, open_file};

pub const MODE_BITS: u32 = 0o7777;

#[derive(Debug, PartialEq)]
pub enum Kind {
    Folder,
    File,
    Link(PathBuf),
    /// A pipe, socket or device: kept if it was there, and never made.
    Special,
}

pub struct Item {
    pub kind: Kind,
    pub mode: u32,
    pub size: u64,
    /// Seconds since 1970; zero if unknown.
    pub modified: u64,
    /// Where its content starts in an archive.
    pub offset: u64,
}

/// By relative path, so that a folder comes before its content. The root's path is empty.
pub type Items = BTreeMap<PathBuf, Item>;

impl Item {
    pub fn found(root: &Dir, path: &Path, metadata: &Metadata) -> io::Result<Self> {
        let kind = match metadata.file_type() {
            kind if kind.is_dir() => Kind::Folder,
            kind if kind.is_file() => Kind::File,
            kind if kind.is_symlink() => Kind::Link(root.read_link_contents(path)?),
            _ => Kind::Special,
        };
        Ok(Self {
            size: if kind == Kind::File {
                metadata.len()
            } else {
                0
            },
            kind,
            mode: metadata.mode() & MODE_BITS,
            modified: metadata.mtime().try_into().unwrap_or(0),
            offset: 0,
        })
    }

    pub fn content<'a>(&self, archive: &'a mut (impl Read + Seek)) -> io::Result<impl Read + 'a> {
        archive.seek(SeekFrom::Start(self.offset))?;
        Ok(archive.take(self.size))
    }

    /// Whether what is at `path` now has this saved item's kind and content.
    pub fn is_like(
        &self,
        now: &Self,
        archive: &mut (impl Read + Seek),
        root: &Dir,
        path: &Path,
    ) -> bool {
        let mut same_bytes = || -> io::Result<bool> {
            let (mut saved, mut file) = (self.content(archive)?, open_file(root, path)?);
            loop {
                let chunk = read_all((&mut saved).take(1 << 16))?;
                if chunk != read_all((&mut file).take(1 << 16))? {
                    return Ok(false);
                } else if chunk.is_empty() {
                    return Ok(true);
                }
            }
        };
        (&self.kind, self.size) == (&now.kind, now.size)
            && (self.kind != Kind::File || same_bytes().unwrap_or(false))
    }

    /// The text that represents it in a diff.
    pub fn shown(&self, read: impl FnOnce() -> io::Result<Vec<u8>>) -> io::Result<Vec<u8>> {
        match &self.kind {
            Kind::File => read(),
            Kind::Link(target) => Ok(format!("a link to {}\n", target.display()).into()),
            Kind::Folder | Kind::Special => Ok(Vec::new()),
        }
    }
}

pub fn read_all(mut source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.read_to_end(&mut bytes).map(|_| bytes)
}

pub fn survey(root: &Dir) -> Result<Items> {
    let mut items = Items::new();
    let mut pending = vec![(PathBuf::new(), root.dir_metadata()?)];
    while let Some((path, metadata)) = pending.pop() {
        if metadata.is_dir() {
            let inside = entries(root, &path);
            pending.extend(inside.with_context(|| format!("cannot list {}", path.display()))?);
        }
        let item = Item::found(root, &path, &metadata)?;
        items.insert(path, item);
    }
    Ok(items)
}
