//! Keeps what an attachment's sender declared about it, which its bytes and its name do not say.

use std::io;
use std::path::{Path, PathBuf};

use aws_lc_rs::digest::{SHA256, digest};
use nightdesk_host::workspace::Workspace;

use super::size_limit;
use crate::documents::Source;
use crate::documents::{Format, Kind};

const FOLDER: &str = ".nightdesk/content-types";
const MAX_BYTES: u64 = 1024;

/// The source's name is its path. The type is kept by content, so it follows a copy and ends with an edit.
pub fn remember(workspace: &Workspace, source: &Source) -> io::Result<()> {
    let Some(declared) = source
        .declared
        .as_ref()
        .filter(|_| depends_on_declaration(source))
    else {
        return Ok(());
    };
    let holder = workspace.holding(Path::new(&source.name));
    holder.hide_from_git()?;
    holder.write(note_on(&source.content), declared.as_ref().as_bytes())
}

/// The file, with its declared type if it has one.
pub(super) fn open(workspace: &Workspace, path: &Path) -> io::Result<Source> {
    let (content, holder) = (
        workspace.read(path, size_limit(path))?,
        workspace.holding(path),
    );
    let note = holder
        .open()?
        .exists(FOLDER)
        .then(|| holder.read(note_on(&content), MAX_BYTES));
    Ok(Source {
        name: path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned(),
        declared: note.and_then(|note| String::from_utf8(note.ok()?).ok()?.parse().ok()),
        content: content.into(),
    })
}

fn depends_on_declaration(source: &Source) -> bool {
    let has_charset = source
        .declared_charset()
        .is_some_and(|charset| !charset.eq_ignore_ascii_case("utf-8"));
    has_charset || matches!(Kind::of(source), Kind::Document(Format::Html))
}

fn note_on(content: &[u8]) -> PathBuf {
    Path::new(FOLDER).join(hex::encode(digest(&SHA256, content)))
}
