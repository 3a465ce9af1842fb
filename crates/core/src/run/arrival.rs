//! The first record of every journal: what the run is for, and where it came from.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Allowance, Audience, Fork};
use crate::event::Event;
use crate::id::RunId;
use crate::model::Media;
use crate::usage::Usage;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arrival {
    pub event: Arc<Event>,
    /// `None` if the trigger's prompt could not be rendered.
    pub task: Option<String>,
    pub untrusted: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<Media>,
    #[serde(default)]
    pub mode: Mode,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_before: Option<Timestamp>,
    /// Replaces the agent's own `output` schema.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
    /// `None` for a run that an event started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lineage: Option<Lineage>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fork: Option<Fork>,
    /// `None` in a journal of format 1, where the event and the thread have to tell.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub audience: Option<Audience>,
    /// Another run has already worked on this event, and may have made the same calls.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_rerun: bool,
}

impl Arrival {
    pub fn new(event: Arc<Event>, task: Option<String>, untrusted: bool) -> Self {
        Self {
            event,
            task,
            untrusted,
            files: Vec::new(),
            mode: Mode::Live,
            not_before: None,
            output: None,
            lineage: None,
            fork: None,
            audience: None,
            is_rerun: false,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    #[default]
    Live,
    /// Fired by an operator, so earlier pauses and `min_permission` do not hold it.
    Manual,
    /// Like `Manual`, on a saved event: what would go to its sender is only shown.
    Trial,
    /// Like `Manual`, but calls that change something are stubbed, and nothing is delivered.
    Dry,
}

impl Mode {
    pub fn is_test(self) -> bool {
        matches!(self, Self::Trial | Self::Dry)
    }
}

/// What a sub-agent, continuation or follow-up inherits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lineage {
    /// The run that the event started. It has the event's files.
    pub root: RunId,
    pub workspace: Place,
    /// The agents above it, whose daily budgets it draws on too.
    pub payers: Vec<String>,
    /// The runs above it, nearest last.
    pub ancestors: Vec<RunId>,
    /// The first run of its chain of continuations, which is the one that its parent knows.
    pub first: Option<RunId>,
    pub continuations: u32,
    pub follow_ups: u32,
    pub allowance: Option<Allowance>,
    /// By the earlier runs of its chain of continuations.
    pub used_before: Usage,
}

impl Lineage {
    pub fn of_root(root: RunId) -> Self {
        Self {
            root,
            workspace: Place::Run(root),
            payers: Vec::new(),
            ancestors: Vec::new(),
            first: None,
            continuations: 0,
            follow_ups: 0,
            allowance: None,
            used_before: Usage::default(),
        }
    }
}

/// Whose workspace a run works in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    Run(RunId),
    Agent(String),
}
