//! The contents of a store, in a form that belongs to no back end. Backups are made of these.

use std::ops::Range;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use jiff::Timestamp;
use nightdesk_core::id::RunId;
use nightdesk_core::store::{Delivery, Json, Key, Lease, RunRow, Status};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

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
        #[serde(serialize_with = "to_base64", deserialize_with = "from_base64")]
        content: Bytes,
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
    /// Orders an agent's queued runs.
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

fn to_base64<S: Serializer>(content: &Bytes, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&BASE64_STANDARD.encode(content))
}

fn from_base64<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Bytes, D::Error> {
    let decoded = BASE64_STANDARD.decode(String::deserialize(deserializer)?);
    decoded.map(Bytes::from).map_err(de::Error::custom)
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
