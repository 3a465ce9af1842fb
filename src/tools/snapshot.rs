//! A workspace as a tar archive: to roll it back, to show what changed, or to move it.
//!
//! Every function here blocks. None follows a link.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufWriter, Cursor, Read, Seek, SeekFrom, Write};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use cap_std::fs::{Dir, Metadata, MetadataExt, Permissions, PermissionsExt};
use nightdesk_triggers::support::text::cut_middle;
use tar::{Archive, Builder, EntryType, Header};

use super::Workspace;
use super::files::diff::{self, MAX_DIFF, MAX_DIFFED_FILE};
use super::workspace::{OWNER, entries, open_file, read_file, remove_tree};

const MODE_BITS: u32 = 0o7777;

/// Saves the workspace in `file`, which appears whole or not at all.
pub fn take(workspace: &Workspace, file: &Path) -> Result<()> {
    let folder = file.parent().context("a snapshot needs a folder")?;
    std::fs::create_dir_all(folder)?;
    let root = workspace.open()?;
    let draft = tempfile::NamedTempFile::new_in(folder)?;
    write_archive(&root, &survey(&root)?, BufWriter::new(draft.as_file()))?;
    draft.as_file().sync_all()?;
    draft.persist(file)?;
    Ok(File::open(folder)?.sync_all()?)
}

/// Makes the workspace what it was at [`take`]. Files that have not changed are not touched.
pub fn restore(workspace: &Workspace, file: &Path) -> Result<()> {
    workspace.await_quiet()?;
    Saved::open(file)?.apply(workspace)
}

/// What has changed since [`take`], as a unified diff. Git's and the daemon's own files are left out.
pub fn diff(workspace: &Workspace, file: &Path) -> Result<String> {
    let Saved { items, mut archive } = Saved::open(file)?;
    let root = workspace.open()?;
    let present = survey(&root)?;
    let paths: BTreeSet<&PathBuf> = items.keys().chain(present.keys()).collect();
    let mut text = String::new();
    for path in paths {
        if text.len() > MAX_DIFF {
            return Ok(format!(
                "{}[... more changes ...]\n",
                cut_middle(&text, MAX_DIFF)
            ));
        }
        let [before, after] =
            [&items, &present].map(|side| side.get(path).filter(|item| item.kind != Kind::Folder));
        if path
            .iter()
            .any(|part| part == ".git" || part == Workspace::OWN)
            || before.or(after).is_none()
        {
            continue;
        }
        let name = path.to_string_lossy();
        if let (Some(before), Some(after)) = (before, after) {
            if before.mode != after.mode && before.kind == after.kind {
                text += &format!("Mode of {name}: {:o} to {:o}\n", before.mode, after.mode);
            }
            if before.is_like(after, &mut archive, &root, path) {
                continue;
            }
        }
        if before
            .iter()
            .chain(&after)
            .any(|item| item.size > MAX_DIFFED_FILE)
        {
            text += &format!("Large file {name} differs\n");
            continue;
        }
        let old = before.map(|item| item.shown(|| read_all(item.content(&mut archive)?)));
        let new = after.map(|item| item.shown(|| read_file(&root, path, MAX_DIFFED_FILE)));
        text += &diff::unified(
            &name,
            old.transpose()?.as_deref(),
            new.transpose()?.as_deref(),
        );
    }
    Ok(text)
}

/// The workspace in at most `limit` bytes, if it fits. The same files give the same bytes.
pub fn pack(workspace: &Workspace, limit: usize) -> Result<Option<Bytes>> {
    let root = workspace.open()?;
    let mut items = survey(&root)?;
    let least = items.values().map(|item| item.size.saturating_add(512));
    if least.fold(0, u64::saturating_add) > limit as u64 {
        return Ok(None);
    }
    items.values_mut().for_each(|item| item.modified = 0);
    let mut packed = Vec::new();
    write_archive(&root, &items, &mut packed)?;
    Ok((packed.len() <= limit).then(|| packed.into()))
}

/// Replaces the workspace's content with what [`pack`] gave.
pub fn unpack(workspace: &Workspace, packed: &[u8]) -> Result<()> {
    Saved::read(Cursor::new(packed))?.apply(workspace)
}

#[derive(Debug, PartialEq)]
enum Kind {
    Folder,
    File,
    Link(PathBuf),
    /// A pipe, socket or device: kept if it was there, and never made.
    Special,
}

struct Item {
    kind: Kind,
    mode: u32,
    size: u64,
    /// Seconds since 1970; zero if unknown.
    modified: u64,
    /// Where its content starts in an archive.
    offset: u64,
}

/// By relative path, so that a folder comes before its content. The root's path is empty.
type Items = BTreeMap<PathBuf, Item>;

impl Item {
    fn found(root: &Dir, path: &Path, metadata: &Metadata) -> io::Result<Self> {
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

    fn content<'a>(&self, archive: &'a mut (impl Read + Seek)) -> io::Result<impl Read + 'a> {
        archive.seek(SeekFrom::Start(self.offset))?;
        Ok(archive.take(self.size))
    }

    /// Whether what is at `path` now has this saved item's kind and content.
    fn is_like(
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

    /// What stands for it in a diff.
    fn shown(&self, read: impl FnOnce() -> io::Result<Vec<u8>>) -> io::Result<Vec<u8>> {
        match &self.kind {
            Kind::File => read(),
            Kind::Link(target) => Ok(format!("a link to {}\n", target.display()).into()),
            Kind::Folder | Kind::Special => Ok(Vec::new()),
        }
    }
}

fn read_all(mut source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.read_to_end(&mut bytes).map(|_| bytes)
}

fn survey(root: &Dir) -> Result<Items> {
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

fn write_archive(root: &Dir, items: &Items, out: impl Write) -> Result<()> {
    let mut builder = Builder::new(out);
    for (path, item) in items {
        let mut header = Header::new_gnu();
        header.set_mode(item.mode);
        header.set_mtime(item.modified);
        header.set_size(item.size);
        header.set_entry_type(match item.kind {
            Kind::Folder => EntryType::Directory,
            Kind::File => EntryType::Regular,
            Kind::Link(_) => EntryType::Symlink,
            Kind::Special => EntryType::Fifo,
        });
        let name = Path::new(".").join(path);
        let appended = match &item.kind {
            Kind::Link(target) => builder.append_link(&mut header, name, target),
            Kind::File => open_file(root, path).and_then(|file| {
                // The header's size must hold even if the file changes meanwhile.
                builder.append_data(&mut header, name, file.chain(io::repeat(0)).take(item.size))
            }),
            Kind::Folder | Kind::Special => builder.append_data(&mut header, name, io::empty()),
        };
        appended.with_context(|| format!("cannot save {}", path.display()))?;
    }
    Ok(builder.into_inner()?.flush()?)
}

struct Saved<R> {
    items: Items,
    archive: R,
}

impl Saved<File> {
    fn open(file: &Path) -> Result<Self> {
        let saved = File::open(file).map_err(Into::into).and_then(Self::read);
        saved.with_context(|| format!("cannot read the snapshot {}", file.display()))
    }
}

impl<R: Read + Seek> Saved<R> {
    /// Reads every header first, so that a damaged archive changes nothing.
    fn read(source: R) -> Result<Self> {
        let (mut archive, mut items, mut end) = (Archive::new(source), Items::new(), 0);
        for entry in archive.entries_with_seek()? {
            let entry = entry?;
            let (header, name) = (entry.header(), entry.path()?);
            let parts = || name.components().filter(|part| *part != Component::CurDir);
            let path: PathBuf = parts().collect();
            let is_folder = |path| {
                items
                    .get(path)
                    .is_some_and(|item| item.kind == Kind::Folder)
            };
            ensure!(
                parts().all(|part| matches!(part, Component::Normal(_)))
                    && path.parent().is_none_or(is_folder),
                "`{}` is not in a folder of the archive",
                name.display()
            );
            let kind = match header.entry_type() {
                EntryType::Directory => Kind::Folder,
                EntryType::Regular => Kind::File,
                EntryType::Symlink => Kind::Link(entry.link_name()?.unwrap_or_default().into()),
                _ => Kind::Special,
            };
            let item = Item {
                kind,
                mode: header.mode()? & MODE_BITS,
                size: entry.size(),
                modified: header.mtime()?,
                offset: entry.raw_file_position(),
            };
            end = item.offset.saturating_add(item.size);
            items.insert(path, item);
        }
        let mut archive = archive.into_inner();
        // A whole archive ends with two empty blocks.
        let is_whole = archive.seek(SeekFrom::End(0))? >= end.saturating_add(1024);
        ensure!(is_whole && !items.is_empty(), "the archive is cut short");
        Ok(Self { items, archive })
    }

    fn apply(mut self, workspace: &Workspace) -> Result<()> {
        let root = workspace.open_unlocked()?;
        for (path, item) in &self.items {
            put_back(&root, path, item, &self.items, &mut self.archive)
                .with_context(|| format!("cannot restore {}", path.display()))?;
        }
        // Content first, as a folder's own mode may shut us out.
        for (path, item) in self.items.iter().rev() {
            let path = Path::new(".").join(path);
            if matches!(item.kind, Kind::Folder | Kind::File)
                && root.metadata(&path)?.mode() & MODE_BITS != item.mode
            {
                root.set_permissions(&path, Permissions::from_mode(item.mode))?;
            }
        }
        Ok(())
    }
}

fn put_back(
    root: &Dir,
    path: &Path,
    item: &Item,
    all: &Items,
    archive: &mut (impl Read + Seek),
) -> io::Result<()> {
    let here = Path::new(".").join(path);
    let now = match root.symlink_metadata(&here) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        metadata => Some(Item::found(root, path, &metadata?)?),
    };
    match now {
        Some(now) if (&now.kind, &item.kind) == (&Kind::Folder, &Kind::Folder) => {
            if now.mode & OWNER != OWNER {
                root.set_permissions(&here, Permissions::from_mode(now.mode | OWNER))?;
            }
            let inside = entries(root, path)?;
            let mut strays = inside.iter().filter(|(inner, _)| !all.contains_key(inner));
            return strays.try_for_each(|(stray, _)| remove_tree(root, stray));
        }
        Some(now) if item.is_like(&now, archive, root, path) => return Ok(()),
        Some(_) => remove_tree(root, path)?,
        None => {}
    }
    match &item.kind {
        Kind::Folder => root.create_dir(path),
        Kind::Link(target) => root.symlink_contents(target, path),
        Kind::Special => Ok(()),
        Kind::File => {
            let mut file = root.create(path)?.into_std();
            io::copy(&mut item.content(archive)?, &mut file)?;
            let modified = UNIX_EPOCH.checked_add(Duration::from_secs(item.modified));
            if let Some(time) = modified.filter(|_| item.modified > 0) {
                file.set_modified(time)?;
            }
            file.sync_all()
        }
    }
}
