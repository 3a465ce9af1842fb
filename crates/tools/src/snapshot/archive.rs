//! Writes the archive, and makes a workspace match one.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use cap_std::fs::{Dir, MetadataExt, Permissions, PermissionsExt};
use nightdesk_host::workspace::{OWNER, Workspace, entries, open_file};
use tar::{Archive, Builder, EntryType, Header};

use super::item::{Item, Items, Kind, MODE_BITS};

pub fn write_archive(root: &Dir, items: &Items, out: impl Write) -> Result<()> {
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

pub struct Saved<R> {
    pub items: Items,
    pub archive: R,
}

impl Saved<File> {
    pub fn open(file: &Path) -> Result<Self> {
        let saved = File::open(file).map_err(Into::into).and_then(Self::read);
        saved.with_context(|| format!("cannot read the snapshot {}", file.display()))
    }
}

impl<R: Read + Seek> Saved<R> {
    /// Reads every header first, so that a damaged archive changes nothing.
    pub fn read(source: R) -> Result<Self> {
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

    /// `clear` takes away a thing that is in the way.
    pub fn apply(
        mut self,
        workspace: &Workspace,
        mut clear: impl FnMut(&Dir, &Path) -> io::Result<()>,
    ) -> Result<()> {
        let root = workspace.open_unlocked()?;
        for (path, item) in &self.items {
            put_back(
                &root,
                path,
                item,
                &self.items,
                &mut self.archive,
                &mut clear,
            )
            .with_context(|| format!("cannot restore {}", path.display()))?;
        }
        // Content first, as a folder's saved mode may forbid writing to it.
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
    clear: &mut impl FnMut(&Dir, &Path) -> io::Result<()>,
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
            return strays.try_for_each(|(stray, _)| clear(root, stray));
        }
        Some(now) if item.is_like(&now, archive, root, path) => return Ok(()),
        Some(_) => clear(root, path)?,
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
