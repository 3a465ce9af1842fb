//! Mail on disk: an `.eml` file, a folder of them, or an mbox.

use std::borrow::Cow;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use nightdesk_core::text;
use nightdesk_core::units::Size;
use regex::bytes::Regex;
use walkdir::WalkDir;

const MAX_FILE: Size = Size(1 << 30);

/// Not every program escapes a line of text that starts with "From ". So the line must go on with a
/// sender and a date, or be bare as Thunderbird may write it, and a header must follow.
static SEPARATOR: LazyLock<Regex> = LazyLock::new(|| {
    let dated = r"\S+ +(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? [^\n]{0,30}\d:\d\d[^\n]{0,60}";
    Regex::new(&format!(r"(?m-u)^(From (?:{dated}|\r?)\n)[!-9;-~]+:")).expect("a valid pattern")
});
static ESCAPED_FROM: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m-u)^>(>*From )").expect("a valid pattern"));

pub struct Collection {
    /// In the order of the mbox, or of the files' names.
    pub mails: Vec<SavedMail>,
    /// The files of a folder that are not `.eml` files.
    pub left_out: Vec<String>,
}

pub struct SavedMail {
    /// Its path in the folder, or its number in the mbox.
    pub name: String,
    place: Place,
}

enum Place {
    File(PathBuf),
    Mbox(Bytes),
}

impl Collection {
    /// `None` for a file with a single mail, unless its name says that it is an mbox.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        if path.is_dir() {
            return Self::of_folder(path).map(Some);
        }
        let mails = split_mbox(&read(path)?)?;
        let is_mbox = mails.len() > 1 || has_extension(path, "mbox");
        ensure!(
            !is_mbox || !mails.is_empty(),
            "it is not an mbox: no line starts a mail with `From `"
        );
        let left_out = Vec::new();
        Ok(is_mbox.then_some(Self { mails, left_out }))
    }

    fn of_folder(folder: &Path) -> Result<Self> {
        let (mut mails, mut left_out) = (Vec::new(), Vec::new());
        for entry in WalkDir::new(folder).sort_by_file_name() {
            let file = entry?.into_path();
            let name = file.strip_prefix(folder)?.display().to_string();
            if file.is_file() && has_extension(&file, "eml") {
                let place = Place::File(file);
                mails.push(SavedMail { name, place });
            } else if !file.is_dir() {
                left_out.push(name);
            }
        }
        ensure!(!mails.is_empty(), "the folder holds no `.eml` file");
        Ok(Self { mails, left_out })
    }
}

impl SavedMail {
    pub fn read(&self) -> Result<Bytes> {
        match &self.place {
            Place::File(file) => read(file),
            Place::Mbox(mail) => Ok(ESCAPED_FROM.replace_all(mail, b"$1").into_owned().into()),
        }
    }
}

/// Undoes what an editor may have done in saving it anew. If none did, its parts can be in any charset.
pub(super) fn normalised(saved: &Bytes) -> Bytes {
    let saved = match text::decode(saved) {
        Some(Cow::Borrowed(text)) => saved.slice_ref(text.as_bytes()),
        Some(Cow::Owned(text)) => text.into(),
        None => saved.slice_ref(saved.strip_prefix(b"\xef\xbb\xbf").unwrap_or(saved)),
    };
    if saved.contains(&b'\n') {
        return saved;
    }
    let line_feed_for_return = |&byte: &u8| if byte == b'\r' { b'\n' } else { byte };
    saved.iter().map(line_feed_for_return).collect()
}

/// Gives no mails if the file does not start as an mbox does.
fn split_mbox(file: &Bytes) -> Result<Vec<SavedMail>> {
    let file = normalised(file);
    let file = file.slice_ref(file.trim_ascii_start());
    let lines: Vec<_> = (SEPARATOR.captures_iter(&file))
        .filter_map(|found| Some(found.get(1)?.range()))
        .collect();
    if lines.first().is_none_or(|line| line.start > 0) {
        ensure!(
            lines.len() < 2,
            "it looks like an mbox, but does not start with a `From ` line"
        );
        return Ok(Vec::new());
    }
    let ends = (lines.iter().skip(1).map(|next| next.start)).chain([file.len()]);
    let mails = (1..)
        .zip(lines.iter().zip(ends))
        .map(|(number, (line, end))| SavedMail {
            name: format!("mail {number}"),
            place: Place::Mbox(file.slice(line.end..end)),
        });
    Ok(mails.collect())
}

fn read(file: &Path) -> Result<Bytes> {
    let unreadable = || format!("cannot read {}", file.display());
    let size = fs::metadata(file).with_context(unreadable)?.len();
    ensure!(
        size <= MAX_FILE.0 as u64,
        "{} is larger than {MAX_FILE}",
        file.display()
    );
    Ok(fs::read(file).with_context(unreadable)?.into())
}

fn has_extension(file: &Path, extension: &str) -> bool {
    (file.extension()).is_some_and(|own| own.eq_ignore_ascii_case(extension))
}
