//! A hidden marker keeps the bot's own text from starting a run or being posted twice.

use aws_lc_rs::digest::{SHA256, digest};
use nightdesk_host::forge::MARKER;

/// A short name for `key` that is safe in HTML and in a file name.
pub fn fingerprint(key: impl AsRef<[u8]>) -> String {
    hex::encode(&digest(&SHA256, key.as_ref()).as_ref()[..16])
}

pub struct Marker(String);

impl Marker {
    pub fn new(key: &str) -> Self {
        Self(format!("{MARKER} {} -->", fingerprint(key)))
    }

    /// The marker goes first, where an unclosed code block cannot make it visible.
    pub fn on(&self, text: &str) -> String {
        format!("{}\n\n{text}", self.0)
    }

    pub fn is_on(&self, text: &str) -> bool {
        text.starts_with(&self.0)
    }
}
