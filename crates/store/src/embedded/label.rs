//! The file that says what is in the folder.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::values;

pub const LABEL: &str = "nightdesk.json";
const DRAFT: &str = "nightdesk.new";

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Label {
    pub format: u32,
    /// A checkpoint that the tree is known to have reached.
    #[serde(default)]
    pub serial: u64,
    /// The tree and the log may still be as format 1 left them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_upgrading: bool,
    /// The folder that has sled's files, if this one does not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tree: Option<String>,
    /// When that tree was begun.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub begun: Option<Timestamp>,
    /// What was found wrong while the store was open.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub damage: Option<String>,
}

impl Label {
    /// `directory` is `folder`, opened.
    pub fn write(&self, folder: &Path, directory: &File) -> io::Result<()> {
        self.draft(folder)?;
        Self::publish(folder, directory)
    }

    /// After a failure here, the old label still holds.
    pub fn draft(&self, folder: &Path) -> io::Result<()> {
        let mut file = File::create(folder.join(DRAFT))?;
        file.write_all(&values::row(self))?;
        file.sync_all()
    }

    pub fn publish(folder: &Path, directory: &File) -> io::Result<()> {
        fs::rename(folder.join(DRAFT), folder.join(LABEL))?;
        directory.sync_all()
    }
}
