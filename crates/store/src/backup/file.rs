//! The backup file: JSON values, each followed by a line feed. `docs/storage.md` describes them.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use aws_lc_rs::digest::{self, SHA256};
use bytes::Bytes;
use nightdesk_core::store::Json;
use nightdesk_host::store::Item;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

use super::Summary;
use crate::FORMAT;

pub const DAMAGED: &str = "the backup is damaged; use another one";
const DRAFT: &str = ".nightdesk-backup-";
const CHUNK_BYTES: usize = 64 << 10;
/// The header and the trailer are each shorter than this.
const MAX_LINE: u64 = 128;

#[derive(Serialize, Deserialize)]
struct Header {
    nightdesk_backup: u32,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Trailer {
    /// Of the header and the items, each with its line feed.
    sha256: String,
}

struct Checksum(digest::Context);

impl Checksum {
    fn new() -> Self {
        Self(digest::Context::new(&SHA256))
    }

    fn add(&mut self, value: &str) {
        self.0.update(value.as_bytes());
        self.0.update(b"\n");
    }

    fn hex(self) -> String {
        hex::encode(self.0.finish())
    }
}

/// Turns items into the bytes of a backup.
pub struct Encoder {
    text: String,
    checksum: Checksum,
}

impl Encoder {
    pub fn new() -> Self {
        let mut encoder = Self {
            text: String::new(),
            checksum: Checksum::new(),
        };
        encoder.add(&Header {
            nightdesk_backup: FORMAT,
        });
        encoder
    }

    pub fn add(&mut self, value: &impl Serialize) {
        let json = Json::of(value);
        self.checksum.add(json.as_str());
        self.text.extend([json.as_str(), "\n"]);
    }

    /// What has gathered, once that is worth sending.
    pub fn chunk(&mut self) -> Option<Bytes> {
        (self.text.len() >= CHUNK_BYTES).then(|| std::mem::take(&mut self.text).into())
    }

    pub fn last_chunk(self) -> Bytes {
        let sha256 = self.checksum.hex();
        (self.text + Json::of(&Trailer { sha256 }).as_str() + "\n").into()
    }
}

/// Writes under a temporary name, readable only by the owner. The file gets its real name once it
/// has been read back and found whole.
pub fn save(target: &Path, chunks: impl Iterator<Item = Bytes>) -> anyhow::Result<Summary> {
    // A slip of the hand must not replace the config, or the store itself.
    let is_empty = |found: std::fs::Metadata| found.is_file() && found.len() == 0;
    ensure!(
        target.metadata().map_or(true, is_empty) || open(target).is_ok(),
        "it exists and is not a backup; give the name of a new file"
    );
    remove_abandoned_drafts(folder_of(target));
    let mut draft = NamedTempFile::with_prefix_in(DRAFT, folder_of(target))?;
    // Where files cannot be locked, no draft counts as abandoned.
    drop(draft.as_file().try_lock());
    for chunk in chunks {
        draft.write_all(&chunk)?;
    }
    draft.as_file().sync_all()?;
    let mut summary = Summary::default();
    let whole = read(draft.as_file(), |item| {
        summary.add(&item);
        Ok(())
    });
    ensure!(
        whole.is_ok(),
        "the copy broke off; if a daemon is running, its log says why"
    );
    // Most commands make an empty store where they find none.
    ensure!(
        summary.items() > 0 || target.metadata().map_or(true, is_empty),
        "the store is empty, and the earlier backup of that name may be all that is left of it"
    );
    draft.persist(target).map_err(|failed| failed.error)?;
    File::open(folder_of(target))?.sync_all()?;
    Ok(summary)
}

/// A backup that is killed leaves its draft behind, unlocked.
fn remove_abandoned_drafts(folder: &Path) {
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        if entry.file_name().to_string_lossy().starts_with(DRAFT)
            && entry.file_type().is_ok_and(|kind| kind.is_file())
            && File::open(entry.path()).is_ok_and(|draft| draft.try_lock().is_ok())
        {
            drop(std::fs::remove_file(entry.path()));
        }
    }
}

fn folder_of(file: &Path) -> &Path {
    let folder = file.parent().filter(|folder| *folder != Path::new(""));
    folder.unwrap_or(Path::new("."))
}

/// Gives each item to `take`. The checksum is checked first, so a
/// damaged file is never parsed, and takes no memory however large it is.
pub fn read(
    mut file: &File,
    mut take: impl FnMut(Item) -> anyhow::Result<()>,
) -> anyhow::Result<()> {
    let (length, Trailer { sha256 }) = trailer(file)?;
    file.rewind()?;
    let (mut input, mut checksum) = (BufReader::new(file.take(length)), Checksum::new());
    while let bytes @ [_, ..] = input.fill_buf()? {
        let length = bytes.len();
        checksum.0.update(bytes);
        input.consume(length);
    }
    ensure!(sha256 == checksum.hex(), "{DAMAGED}: its checksum is wrong");

    file.rewind()?;
    let mut values = serde_json::Deserializer::from_reader(BufReader::new(file.take(length)));
    Header::deserialize(&mut values).context(DAMAGED)?;
    for item in values.into_iter() {
        take(item.context(DAMAGED)?)?;
    }
    Ok(())
}

/// A file that has a valid header, and its format.
pub fn open(path: &Path) -> anyhow::Result<(File, u32)> {
    ensure!(path.metadata()?.is_file(), "it is not a regular file");
    let file = File::open(path)?;
    let mut start = serde_json::Deserializer::from_reader((&file).take(MAX_LINE));
    let format = Header::deserialize(&mut start)
        .map_err(|_| anyhow!("it is not a nightdesk backup; if it is compressed, unpack it first"))?
        .nightdesk_backup;
    ensure!(
        format <= FORMAT,
        "it has format {format}, and this nightdesk reads formats up to {FORMAT}; run the newer nightdesk"
    );
    Ok((file, format))
}

/// The last line, and where it starts.
fn trailer(file: &File) -> anyhow::Result<(u64, Trailer)> {
    let length = file.metadata()?.len();
    let start = length.saturating_sub(MAX_LINE);
    let mut end = vec![0; (length - start) as usize];
    file.read_exact_at(&mut end, start)?;
    let before = end.trim_ascii_end().iter().rposition(|byte| *byte == b'\n');
    let line = before.map_or(0, |feed| feed + 1);
    let trailer = serde_json::from_slice(&end[line..]);
    let trailer = trailer.map_err(|_| anyhow!("{DAMAGED}: its end is missing"))?;
    Ok((start + line as u64, trailer))
}
