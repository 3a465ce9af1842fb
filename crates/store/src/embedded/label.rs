//! The file beside sled's own, by which damage to them is noticed.
//!
//! sled drops or skips a damaged stretch of its data, in silence. So the label records a serial
//! number that the tree is known to have reached, and after a clean stop a checksum.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::values;

pub const LABEL: &str = "nightdesk.json";

#[derive(Serialize, Deserialize)]
pub struct Label {
    pub format: u32,
    #[serde(default)]
    pub serial: u64,
    /// Of the data file, while nothing has it open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checksum: Option<u32>,
}

impl Label {
    /// `directory` is `folder`, opened.
    pub fn write(&self, folder: &Path, directory: &File) -> io::Result<()> {
        let draft = folder.join("nightdesk.new");
        let mut file = File::create(&draft)?;
        file.write_all(&values::row(self))?;
        file.sync_all()?;
        fs::rename(draft, folder.join(LABEL))?;
        directory.sync_all()
    }
}

pub fn checksum_of(file: File) -> io::Result<u32> {
    let mut reader = BufReader::with_capacity(64 << 10, file);
    let mut hasher = crc32fast::Hasher::new();
    while let bytes @ [_, ..] = reader.fill_buf()? {
        let length = bytes.len();
        hasher.update(bytes);
        reader.consume(length);
    }
    Ok(hasher.finalize())
}
