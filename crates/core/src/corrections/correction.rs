//! One correction, as it is stored.

use std::fmt;
use std::str::FromStr;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::facts::{Decided, Facts};
use crate::id::RunId;
use crate::keys;
use crate::policy::Policy;
use crate::run::{State, canonical};
use crate::store::{Key, Op, RunRow};
use crate::text::cut_middle;

/// Of the task in a correction.
pub const TASK_BYTES: usize = 16_000;

/// A run's id and a tag. A second correction with the same tag replaces the first.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(with = "String")]
#[serde(try_from = "String", into = "String")]
pub struct CorrectionId {
    pub run: RunId,
    tag: String,
}

impl CorrectionId {
    /// `about` says what, within the run, is corrected.
    pub fn new(run: RunId, about: &str) -> Self {
        let tag = digest(about)[..8].to_uppercase();
        Self { run, tag }
    }

    /// Under one of the prefixes for corrections. Those of newer runs come first.
    pub fn under(&self, prefix: Key) -> Key {
        Self::of_run(prefix, self.run).and(&self.tag)
    }

    pub fn of_run(prefix: Key, run: RunId) -> Key {
        prefix.and(RunId(!run.0))
    }
}

impl fmt::Display for CorrectionId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.run, self.tag)
    }
}

impl FromStr for CorrectionId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text.trim().split_once('-');
        let id = parts.and_then(|(run, tag)| Some((run.parse().ok()?, tag.to_uppercase())));
        id.map(|(run, tag)| Self { run, tag }).ok_or_else(|| {
            format!("`{text}` is not a correction's id; `nightdesk feedback list` shows them")
        })
    }
}

impl TryFrom<String> for CorrectionId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<CorrectionId> for String {
    fn from(id: CorrectionId) -> Self {
        id.to_string()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum CorrectionKind {
    /// A draft was sent with other words.
    Edit,
    /// A draft was not sent.
    Drop,
    /// A call was refused.
    Denial,
    /// A call was approved with other arguments.
    Change,
    /// A person answered the sender in the agent's place.
    Reply,
    /// A run was rated.
    Good,
    Bad,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Correction {
    pub id: CorrectionId,
    pub kind: CorrectionKind,
    pub run: RunId,
    pub agent: String,
    pub trigger: String,
    pub sender: Option<String>,
    /// What the agent was asked to do. The middle of a long one is left out.
    pub task: String,
    /// What the agent answered, or why it gave no answer.
    pub did: String,
    /// What it should have answered.
    pub wanted: Option<String>,
    /// For a denial or a change.
    pub call: Option<CallInQuestion>,
    pub note: Option<String>,
    pub by: String,
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// A stranger may have written a part of it.
    pub untrusted: bool,
    /// The agent's `before_run` hook has not seen this task.
    pub is_unscreened: bool,
    /// Hashes of the run's payload and task, by which an eval knows them again.
    pub(crate) hashes: [String; 2],
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CallInQuestion {
    pub tool: String,
    /// The model's.
    pub arguments: Value,
    /// The person's.
    pub changed: Option<Value>,
}

impl Correction {
    /// With nothing in it yet of what was done and wanted.
    pub fn new(
        id: CorrectionId,
        kind: CorrectionKind,
        (row, state): (&RunRow, &State),
        (by, at): (&str, Timestamp),
        policy: &Policy,
    ) -> Self {
        let (arrival, setup) = (&state.arrival, state.setup.as_ref());
        let given = arrival.task.as_deref().unwrap_or(&row.title);
        let screened = setup.and_then(|it| it.screened_task.as_deref());
        let agent = policy.agents.get(&row.agent);
        let has_passed = screened.is_some()
            || setup.is_some_and(|it| {
                it.opening
                    .text
                    .starts_with(&given[..given.floor_char_boundary(500)])
            });
        let further = state.directions.iter().map(String::as_str);
        let task = Vec::from_iter([screened.unwrap_or(given)].into_iter().chain(further));
        Self {
            id,
            kind,
            run: row.id,
            agent: row.agent.clone(),
            trigger: row.trigger.clone(),
            sender: arrival.event.sender.clone(),
            task: cut_middle(&task.join("\n\n"), TASK_BYTES).into_owned(),
            did: String::new(),
            wanted: None,
            call: None,
            note: None,
            by: by.to_owned(),
            at,
            untrusted: state.untrusted,
            is_unscreened: !has_passed && agent.is_some_and(|it| !it.hooks.before_run.is_empty()),
            hashes: hashes(&arrival.event.payload, given),
        }
    }

    pub fn find(id: &CorrectionId, facts: &Facts) -> Decided<Option<Self>> {
        facts.document(&id.under(keys::corrections()))
    }

    /// Whether it was made on this very payload or task.
    pub fn is_about(&self, payload: &Value, task: &str) -> bool {
        let mut pairs = self.hashes.iter().zip(hashes(payload, task));
        pairs.any(|(own, other)| *own == other)
    }

    pub fn example_key(&self) -> Key {
        self.id.under(keys::examples(&self.agent))
    }

    /// What an earlier one with its id has left is out of date.
    pub fn store(&self) -> Vec<Op> {
        let id = &self.id;
        let mut ops = self.erase();
        ops.extend([
            Op::put(id.under(keys::corrections()), self, None),
            Op::put(id.under(keys::cases_to_keep()), id, None),
        ]);
        ops
    }

    pub fn erase(&self) -> Vec<Op> {
        let prefixes = [
            keys::corrections(),
            keys::kept_cases(),
            keys::cases_to_keep(),
        ];
        let own = prefixes.into_iter().map(|prefix| self.id.under(prefix));
        own.chain([self.example_key()]).map(Op::Delete).collect()
    }
}

fn hashes(payload: &Value, task: &str) -> [String; 2] {
    [digest(&canonical(payload)), digest(task.trim())]
}

fn digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..12])
}
