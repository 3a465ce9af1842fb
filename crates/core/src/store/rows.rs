//! What the store knows about runs and deliveries.

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Json, Key};
use crate::event::Outcome;
use crate::id::RunId;
use crate::usage::Usage;

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    Queued,
    Running,
    Waiting,
    Done,
    Skipped,
    Failed,
    Cancelled,
}

impl Status {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Queued | Self::Running | Self::Waiting)
    }
}

impl From<Outcome> for Status {
    fn from(outcome: Outcome) -> Self {
        match outcome {
            Outcome::Done => Self::Done,
            Outcome::Skipped => Self::Skipped,
            Outcome::Failed => Self::Failed,
            Outcome::Cancelled => Self::Cancelled,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct NewRun {
    pub id: RunId,
    /// Workers are shared fairly by this name, and a node claims only names that it knows.
    pub agent: String,
    pub trigger: String,
    /// Runs of one thread go one at a time, in the order in which they joined it.
    pub thread: Option<Key>,
    pub parent: Option<RunId>,
    /// One short line for lists.
    pub title: String,
    pub is_dry: bool,
    /// Until then, or until a post wakes it, the run is `waiting` and has not joined its thread.
    pub not_before: Option<Timestamp>,
    /// The start of its journal.
    pub records: Vec<Json>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunRow {
    pub id: RunId,
    pub agent: String,
    pub trigger: String,
    pub thread: Option<Key>,
    pub parent: Option<RunId>,
    pub title: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_dry: bool,
    pub status: Status,
    /// Why it waits, or why it ended.
    pub reason: Option<String>,
    pub usage: Usage,
    /// The length of its journal.
    pub records: u32,
    /// How often a daemon died holding it since its last [`Op::Progress`](super::Op::Progress).
    pub crashes: u32,
    pub created: Timestamp,
    pub ended: Option<Timestamp>,
    /// As of its latest ending.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keywords: Option<Box<Keywords>>,
}

/// What a search finds a run by.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Keywords {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sender: Option<String>,
    /// In lower case.
    pub words: String,
    /// The run has more than fit here.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_partial: bool,
}

/// The right to write to a run. Each claim gives a token that no earlier claim of that run had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lease {
    pub run: RunId,
    pub token: u64,
}

#[derive(Clone, Debug)]
pub struct Claim {
    pub lease: Lease,
    pub row: RunRow,
    /// Whether its inbox had anything in it at the claim.
    pub has_posts: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Claims {
    pub runs: Vec<Claim>,
    /// The earliest future time at which a waiting run is due.
    pub next_due: Option<Timestamp>,
}

/// Whether a claim waits for the run's turn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    /// Only if it is due and first in its thread.
    Respect,
    /// Whenever it has not ended and nobody holds it.
    Ignore,
}

#[derive(Clone, Debug, Default)]
pub struct RunFilter {
    pub status: Option<Status>,
    pub trigger: Option<String>,
    pub parent: Option<RunId>,
    /// Only runs with a smaller id: the next page.
    pub before: Option<RunId>,
    pub limit: usize,
}

impl RunFilter {
    /// How many runs are read where nothing else bounds their number.
    pub const MOST: usize = 10_000;

    pub fn matches(&self, row: &RunRow) -> bool {
        self.status.is_none_or(|status| status == row.status)
            && self
                .trigger
                .as_ref()
                .is_none_or(|name| *name == row.trigger)
            && self.parent.is_none_or(|parent| Some(parent) == row.parent)
            && self.before.is_none_or(|before| row.id < before)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Counts {
    /// Stored runs; a status with none may be absent.
    pub runs: BTreeMap<Status, u64>,
    /// When the oldest `queued` run was created.
    pub oldest_queued: Option<Timestamp>,
    pub pending_deliveries: u64,
    /// Those of them that are alerts which have yet to become messages.
    pub queued_alerts: u64,
    pub dead_deliveries: u64,
}

/// ASCII and under 100 bytes. It stays the same across retries, and receivers see it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct DeliveryId(pub String);

impl fmt::Display for DeliveryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Delivery {
    pub id: DeliveryId,
    pub run: Option<RunId>,
    pub channel: String,
    pub state: DeliveryState,
    /// When it is tried next; once it is sent or dead, when it became so.
    pub due: Timestamp,
    pub created: Timestamp,
    pub attempts: u32,
    pub parts_sent: u32,
    pub last_error: Option<String>,
    pub message: Json,
}

#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
    strum::IntoStaticStr,
    strum::VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum DeliveryState {
    Pending,
    Sent,
    Dead,
    /// It was dead, and an operator gave it up.
    Dropped,
}

#[derive(Clone, Debug, Default)]
pub struct DeliveryFilter {
    pub id: Option<DeliveryId>,
    pub run: Option<RunId>,
    pub state: Option<DeliveryState>,
    pub limit: usize,
}

impl DeliveryFilter {
    /// The newest that match, of those that a back end found by one of its indexes.
    pub fn select(&self, mut found: Vec<Delivery>) -> Vec<Delivery> {
        found.retain(|delivery| {
            self.run.is_none_or(|run| delivery.run == Some(run))
                && self.state.is_none_or(|state| delivery.state == state)
        });
        found.sort_by(|a, b| (b.created, &b.id).cmp(&(a.created, &a.id)));
        found.truncate(self.limit);
        found
    }
}

#[derive(Clone, Debug, Default)]
pub struct DueDeliveries {
    pub deliveries: Vec<Delivery>,
    /// The earliest future time at which one is due on that channel.
    pub next_due: Option<Timestamp>,
}
