//! A workspace as a tar archive: to roll it back, to show what changed, or to move it.
//!
//! Every function here blocks. None follows a link.

mod archive;
mod aside;
mod item;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufWriter, Cursor};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bytes::Bytes;
use nightdesk_core::text::cut_middle;
use nightdesk_host::workspace::{Workspace, read_file, remove_tree};

use crate::files::diff::{self, MAX_DIFF, MAX_DIFFED_FILE};
use crate::files::ignored::{self, Ignored};
use archive::{Saved, write_archive};
use aside::Aside;
use item::{Kind, read_all, survey};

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

/// Makes the workspace what it was at [`take`]. Files that have not changed are not touched,
/// and whatever is removed or replaced is kept below `aside`, which exists only if there was any.
pub fn restore(workspace: &Workspace, file: &Path, aside: &Path) -> Result<()> {
    workspace.await_quiet()?;
    let mut aside = Aside::new(aside);
    Saved::open(file)?.apply(workspace, |root, path| aside.take(root, path))
}

/// What has changed since [`take`], as a unified diff. Git's and the daemon's own files are left out,
/// and so are those that a `.gitignore` named then. Rules written since hide only a new file's content.
pub fn diff(workspace: &Workspace, file: &Path) -> Result<String> {
    let Saved { items, mut archive } = Saved::open(file)?;
    let root = workspace.open()?;
    let present = survey(&root)?;
    let paths: BTreeSet<&PathBuf> = items.keys().chain(present.keys()).collect();
    let mut ignored = Ignored::of_files(items.iter().filter_map(|(path, item)| {
        let is_rules = path.ends_with(ignored::FILE) && item.size <= ignored::MAX_RULES_BYTES;
        let content = is_rules.then(|| read_all(item.content(&mut archive)?))?;
        Some((path.clone(), content.ok()?))
    }));
    let (mut text, mut ignored_now) = (String::new(), Ignored::of(workspace));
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
            || ignored.covers(path, false)
        {
            continue;
        }
        let name = path.to_string_lossy();
        if before.is_none() && ignored_now.covers(path, false) {
            text += &format!("New file {name}, which a changed .gitignore names\n");
            continue;
        }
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
    Saved::read(Cursor::new(packed))?.apply(workspace, remove_tree)
}
