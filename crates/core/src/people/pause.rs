//! Holds runs back. Their events are still stored.

use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::facts::{Decided, Facts};
use crate::id::RunId;
use crate::keys;
use crate::store::{Key, Op};

/// The `by` of the pause that a restore leaves.
const RESTORE: &str = "restore";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", content = "name", rename_all = "lowercase")]
pub enum Target {
    All,
    Trigger(String),
    Agent(String),
    Thread(#[schemars(with = "String")] Key),
}

impl Target {
    /// Of the pause's document, and of the signal that ends it.
    pub fn key(&self) -> Key {
        match self {
            Self::All => keys::pauses().and("all"),
            Self::Trigger(name) => keys::pauses().and("trigger").and(name),
            Self::Agent(name) => keys::pauses().and("agent").and(name),
            Self::Thread(thread) => keys::pauses().and("thread").and(thread),
        }
    }

    pub fn resume(&self) -> [Op; 2] {
        [Op::Delete(self.key()), Op::Signal(self.key())]
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::All => write!(f, "everything"),
            Self::Trigger(name) => write!(f, "the trigger `{name}`"),
            Self::Agent(name) => write!(f, "the agent `{name}`"),
            Self::Thread(thread) => write!(f, "the thread `{thread}`"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pause {
    #[serde(flatten)]
    pub target: Target,
    pub by: String,
    #[schemars(with = "String")]
    pub since: Timestamp,
    /// The run that handed the thread over, and still has to finish.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spares: Option<RunId>,
}

impl Pause {
    /// Unlike an operator's pause, it also holds deliveries, mailboxes and schedules.
    pub fn after_restore(since: Timestamp) -> Self {
        Self {
            target: Target::All,
            by: RESTORE.to_owned(),
            since,
            spares: None,
        }
    }

    pub fn is_after_restore(&self) -> bool {
        self.target == Target::All && self.by == RESTORE
    }

    pub fn begin(&self) -> Op {
        Op::put(self.target.key(), self, None)
    }
}

/// What an operator is told while [`is_held`].
pub const HELD: &str = "The store was restored from a backup. Its runs, deliveries, mailboxes and \
    schedules are held until `nightdesk resume all`; webhooks are still stored.";

/// Whether the store was restored, and has not been resumed since.
pub fn is_held(facts: &Facts) -> Decided<bool> {
    let pause = facts.document::<Pause>(&Target::All.key())?;
    Ok(pause.is_some_and(|pause| pause.is_after_restore()))
}
