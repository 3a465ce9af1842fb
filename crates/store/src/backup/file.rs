//! The backup file: JSON values, each followed by a line feed. `docs/storage.md` describes them.

use std::fs::File;
use std::io::{BufReader, Write};
use std::path::Path;

use anyhow::{Context, anyhow, ensure};
use aws_lc_rs::digest::{self, SHA256};
use bytes::Bytes;
use nightdesk_core::store::Json;
use nightdesk_host::store::Item;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tempfile::NamedTempFile;

use super::Summary;
use crate::FORMAT;

const CHUNK_BYTES: usize = 64 << 10;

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
        target.metadata().map_or(true, is_empty) || Values::open(target).is_ok(),
        "it exists and is not a backup; give the name of a new file"
    );
    let mut draft = NamedTempFile::with_prefix_in(".nightdesk-backup-", folder_of(target))?;
    for chunk in chunks {
        draft.write_all(&chunk)?;
    }
    draft.as_file().sync_all()?;
    let mut summary = Summary::default();
    let whole = read(draft.path(), |item| {
        summary.add(&item);
        Ok(())
    });
    ensure!(
        whole.is_ok(),
        "the copy broke off; if a daemon is running, its log says why"
    );
    draft.persist(target)?;
    File::open(folder_of(target))?.sync_all()?;
    Ok(summary)
}

fn folder_of(file: &Path) -> &Path {
    let folder = file.parent().filter(|folder| *folder != Path::new(""));
    folder.unwrap_or(Path::new("."))
}

/// Gives each item to `take`, and returns the file's format. Only an `Ok` at the end says that the
/// items were whole and all there.
pub fn read(path: &Path, mut take: impl FnMut(Item) -> anyhow::Result<()>) -> anyhow::Result<u32> {
    const DAMAGED: &str = "the backup is damaged; use another one";
    let Values {
        format,
        mut stream,
        mut checksum,
    } = Values::open(path)?;
    while let Some(value) = stream.next() {
        let value = value.context(DAMAGED)?;
        if let Ok(Trailer { sha256 }) = serde_json::from_str(value.get()) {
            let is_intact = sha256 == checksum.hex() && stream.next().is_none();
            ensure!(is_intact, "{DAMAGED}: its checksum is wrong");
            return Ok(format);
        }
        checksum.add(value.get());
        take(serde_json::from_str(value.get()).context(DAMAGED)?)?;
    }
    Err(anyhow!("{DAMAGED}: its end is missing"))
}

/// What follows a valid header.
struct Values {
    format: u32,
    stream: Box<dyn Iterator<Item = serde_json::Result<Box<RawValue>>>>,
    checksum: Checksum,
}

impl Values {
    fn open(path: &Path) -> anyhow::Result<Self> {
        ensure!(path.metadata()?.is_file(), "it is not a regular file");
        let input = BufReader::new(File::open(path)?);
        let mut stream = serde_json::Deserializer::from_reader(input).into_iter::<Box<RawValue>>();
        let first = stream.next().and_then(Result::ok);
        let first = first.as_deref().map_or("", RawValue::get);
        let format = serde_json::from_str::<Header>(first)
            .map_err(|_| {
                anyhow!("it is not a nightdesk backup; if it is compressed, unpack it first")
            })?
            .nightdesk_backup;
        ensure!(
            format <= FORMAT,
            "it has format {format}, and this nightdesk reads formats up to {FORMAT}; run the newer nightdesk"
        );
        let mut checksum = Checksum::new();
        checksum.add(first);
        Ok(Self {
            format,
            stream: Box::new(stream),
            checksum,
        })
    }
}
