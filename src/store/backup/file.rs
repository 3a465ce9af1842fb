//! The backup file: JSON values, each followed by a line feed. `docs/storage.md` describes them.

use std::fs::File;
use std::io::{BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use aws_lc_rs::digest::{self, SHA256};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tempfile::NamedTempFile;
use tokio::sync::mpsc;

use super::Summary;
use crate::store::Item;

const FORMAT: u32 = 1;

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

/// A backup under a temporary name, readable only by its owner.
pub struct Draft {
    file: NamedTempFile,
    target: PathBuf,
    summary: Summary,
}

impl Draft {
    pub fn write(target: PathBuf, mut items: mpsc::Receiver<Item>) -> anyhow::Result<Self> {
        // A slip of the hand must not replace the config, or the store itself.
        let is_empty = |found: std::fs::Metadata| found.is_file() && found.len() == 0;
        ensure!(
            target.metadata().map_or(true, is_empty) || Values::open(&target).is_ok(),
            "it exists and is not a backup; give the name of a new file"
        );
        let file = NamedTempFile::with_prefix_in(".nightdesk-backup-", folder_of(&target))?;
        let (mut summary, mut checksum) = (Summary::default(), Checksum::new());
        let header = serde_json::to_string(&Header {
            nightdesk_backup: FORMAT,
        })?;
        let values = std::iter::from_fn(|| items.blocking_recv()).map(|item| summary.add(&item));
        let mut output = BufWriter::new(file);
        for value in std::iter::once(header).chain(values) {
            checksum.add(&value);
            writeln!(output, "{value}")?;
        }
        let sha256 = checksum.hex();
        writeln!(output, "{}", serde_json::to_string(&Trailer { sha256 })?)?;
        Ok(Self {
            file: output.into_inner().map_err(|error| error.into_error())?,
            target,
            summary,
        })
    }

    pub fn publish(self) -> anyhow::Result<Summary> {
        self.file.as_file().sync_all()?;
        self.file.persist(&self.target)?;
        File::open(folder_of(&self.target))?.sync_all()?;
        Ok(self.summary)
    }
}

fn folder_of(file: &Path) -> &Path {
    let folder = file.parent().filter(|folder| *folder != Path::new(""));
    folder.unwrap_or(Path::new("."))
}

/// Gives each item to `take`. Only an `Ok` at the end says that they were whole and all there.
pub fn read(path: &Path, mut take: impl FnMut(Item) -> anyhow::Result<()>) -> anyhow::Result<()> {
    const DAMAGED: &str = "the backup is damaged; use another one";
    let Values {
        mut stream,
        mut checksum,
    } = Values::open(path)?;
    while let Some(value) = stream.next() {
        let value = value.context(DAMAGED)?;
        if let Ok(Trailer { sha256 }) = serde_json::from_str(value.get()) {
            let is_intact = sha256 == checksum.hex() && stream.next().is_none();
            ensure!(is_intact, "{DAMAGED}: its checksum is wrong");
            return Ok(());
        }
        checksum.add(value.get());
        take(serde_json::from_str(value.get()).context(DAMAGED)?)?;
    }
    Err(anyhow!("{DAMAGED}: its end is missing"))
}

/// What follows a valid header.
struct Values {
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
            stream: Box::new(stream),
            checksum,
        })
    }
}
