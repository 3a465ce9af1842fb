//! The contents of a store, in a form that belongs to no back end. Backups are made of these.

use std::ops::Range;

use bytes::Bytes;
use jiff::Timestamp;
use nightdesk_core::id::RunId;
use nightdesk_core::store::{Delivery, Holder, Json, Key, Lease, RunRow, Status};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Item {
    Run(SavedRun),
    Record {
        run: RunId,
        index: u32,
        value: Json,
    },
    Message {
        run: RunId,
        index: u32,
        value: Json,
    },
    Blob {
        run: RunId,
        name: String,
        #[serde(flatten, with = "content")]
        content: Bytes,
    },
    Hold {
        owner: RunId,
        by: Holder,
    },
    Delivery(Delivery),
    Document {
        key: Key,
        value: Json,
        expires: Option<Timestamp>,
    },
}

/// A run and its place in the queue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedRun {
    pub row: RunRow,
    /// Orders a thread. A run has none before it joins its thread, or after it ends.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub place: Option<u64>,
    /// Orders a trigger's queued runs.
    pub ready: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signal: Option<Key>,
    /// The indexes of its unread messages.
    pub inbox: Range<u32>,
    /// How often it was claimed, which is also the token of its latest lease.
    pub claims: u64,
}

impl SavedRun {
    pub fn lease(&self) -> Option<Lease> {
        (self.row.status == Status::Running).then_some(Lease {
            run: self.row.id,
            token: self.claims,
        })
    }

    pub fn is_due(&self, now: Timestamp) -> bool {
        self.until.is_some_and(|until| until <= now)
    }

    /// A lease does not travel.
    pub fn exported(mut self) -> Item {
        if self.row.status == Status::Running {
            self.row.status = Status::Queued;
        }
        Item::Run(self)
    }
}

/// A blob is the field `text` if it is valid UTF-8, and otherwise `content`, in base64.
mod content {
    use std::borrow::Cow;

    use base64::prelude::{BASE64_STANDARD, Engine};
    use bytes::Bytes;
    use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

    #[derive(Serialize, Deserialize)]
    enum Encoded<'a> {
        #[serde(rename = "text")]
        Text(Cow<'a, str>),
        #[serde(rename = "content")]
        Base64(String),
    }

    pub fn serialize<S: Serializer>(content: &Bytes, serializer: S) -> Result<S::Ok, S::Error> {
        let encoded = match str::from_utf8(content) {
            Ok(text) => Encoded::Text(text.into()),
            Err(_) => Encoded::Base64(BASE64_STANDARD.encode(content)),
        };
        encoded.serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Bytes, D::Error> {
        match Encoded::deserialize(deserializer)? {
            Encoded::Text(text) => Ok(text.into_owned().into()),
            Encoded::Base64(text) => {
                let decoded = BASE64_STANDARD.decode(text);
                decoded.map(Bytes::from).map_err(de::Error::custom)
            }
        }
    }
}
