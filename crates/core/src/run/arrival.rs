//! The first record of every journal: what the run is for, and where it came from.

use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Log;
use super::{Allowance, Audience, Fork, Round};
use crate::event::Event;
use crate::event::Origin;
use crate::id::RunId;
use crate::layout::Noise;
use crate::model::Media;
use crate::usage::Usage;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Arrival {
    /// The store keeps it apart from the record, at `event_at`.
    #[serde(default, skip_serializing_if = "is_left_out")]
    pub event: Arc<Event>,
    #[serde(skip)]
    pub event_at: EventRef,
    /// `None` if the trigger's prompt could not be rendered.
    pub task: Option<String>,
    pub untrusted: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<Media>,
    #[serde(default)]
    pub mode: Mode,
    /// Who fired the trigger by hand.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_before: Option<Timestamp>,
    /// Replaces the agent's own `output` schema.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
    /// For a workflow that another has started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input: Option<Value>,
    /// `None` for a run that an event started.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lineage: Option<Lineage>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fork: Option<Fork>,
    #[serde(default)]
    pub audience: Audience,
    #[serde(default, skip_serializing_if = "Screening::is_whole")]
    pub screening: Screening,
    /// Another run has already worked on this event, and may have made the same calls.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_rerun: bool,
    /// It works on one item of a `for_each`, or for a run that does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_for_item: bool,
    /// The loops that it is in, of the workflows above it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rounds: Vec<Round>,
}

impl Arrival {
    pub fn new(event: Arc<Event>, task: Option<String>, untrusted: bool) -> Self {
        Self {
            event,
            event_at: EventRef::default(),
            task,
            untrusted,
            files: Vec::new(),
            mode: Mode::Live,
            by: None,
            not_before: None,
            output: None,
            input: None,
            lineage: None,
            fork: None,
            audience: Audience::default(),
            screening: Screening::Whole,
            is_rerun: false,
            is_for_item: false,
            rounds: Vec::new(),
        }
    }
}

/// The blob that holds an event. Every run of its task refers to this one copy.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct EventRef {
    pub owner: RunId,
    pub blob: String,
    /// What the default task leaves out of the payload.
    #[serde(default, skip_serializing_if = "Noise::is_empty")]
    pub noise: Noise,
}

impl EventRef {
    /// Made when the event came, so it orders events.
    pub fn id(&self) -> RunId {
        self.blob.parse().unwrap_or(self.owner)
    }
}

/// What a task must still pass before a model sees it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Screening {
    /// The trigger's `min_permission` and `precheck`, and the agent's `before_run` hook.
    #[default]
    Whole,
    Hook,
    Passed,
}

impl Screening {
    fn is_whole(&self) -> bool {
        *self == Self::Whole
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

/// Where a run stands in its task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lineage {
    /// The first run of the task.
    pub root: RunId,
    pub workspace: Place,
    /// The agents above it, whose daily budgets and `ask` lists hold for it too.
    pub payers: Vec<String>,
    /// The runs above it, nearest last.
    pub ancestors: Vec<RunId>,
    /// The first run of its chain of continuations, which is the one that its parent knows.
    pub first: Option<RunId>,
    pub continuations: u32,
    pub follow_ups: u32,
    /// For a follow-up, the run that set it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub set_by: Option<RunId>,
    pub allowance: Option<Allowance>,
    /// By the earlier runs of its chain of continuations.
    pub used_before: Usage,
    /// A run above it holds a lock, so a wait for another lock could go round a circle.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_under_lock: bool,
    /// Of the further events that the earlier runs of its chain took in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub joined: Vec<Origin>,
    /// For a continuation, the thread's history as the first run of its chain found it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<Log>,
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
            set_by: None,
            allowance: None,
            used_before: Usage::default(),
            is_under_lock: false,
            joined: Vec::new(),
            history: Vec::new(),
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

fn is_left_out(event: &Event) -> bool {
    *event == Event::default()
}
