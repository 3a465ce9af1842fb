//! The names of stored things.

use std::fmt::{self, Display, Write};

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

const ESCAPED: &AsciiSet = &CONTROLS.add(b'/').add(b'%').add(b'#');
const MAX_PART: usize = 96;
const USUAL_LENGTH: usize = 48;

/// A short ASCII path such as `seen/issues/72d3162e/`, naming a document, counter, thread or signal.
///
/// No text can make one part look like two, and each key is a prefix of exactly those built on it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Key(String);

impl Key {
    pub fn new(kind: &str) -> Self {
        Self(String::with_capacity(USUAL_LENGTH)).and(kind)
    }

    /// A long part is replaced by its hash.
    #[must_use]
    pub fn and(mut self, part: impl Display) -> Self {
        let start = self.0.len();
        let _ = write!(self.0, "{part}");
        let is_plain = |byte: u8| matches!(byte, b' '..=b'~') && !b"/%#".contains(&byte);
        if self.0.len() - start > MAX_PART || !self.0[start..].bytes().all(is_plain) {
            let part = self.0.split_off(start);
            self.0.extend(utf8_percent_encode(&part, ESCAPED));
            if self.0.len() - start > MAX_PART {
                let hash = hex::encode(&Sha256::digest(&part)[..20]);
                self.0.replace_range(start.., &format!("#{hash}"));
            }
        }
        self.0.push('/');
        self
    }

    /// For a back end that reads back what [`Self::as_str`] gave it.
    pub fn from_stored(key: String) -> Self {
        Self(key)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The document `{}`, which a store writes when it takes in data of format 1. The store cannot
/// convert records, as it does not know what they mean. Whoever converts them deletes this.
pub fn upgrade_mark() -> Key {
    Key::new("unfinished-upgrade")
}
