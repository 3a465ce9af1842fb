//! The calls of one turn, and how far each has got.

use jiff::Timestamp;
use serde_json::Value;

use super::CallOutcome;
use crate::model::{Content, ToolCall, ToolResult};
use crate::tool::SideEffect;

#[derive(Clone, Debug)]
pub struct Batch {
    /// Counts the run's batches from one. With a call's index it names the call, whatever id the
    /// provider gave it.
    pub number: u32,
    pub slots: Vec<Slot>,
    /// How many calls may be under way at once.
    pub width: usize,
}

#[derive(Clone, Debug)]
pub struct Slot {
    pub call: ToolCall,
    pub stage: Stage,
    /// The arguments that an approver gave in place of the model's.
    pub changed: Option<Value>,
    /// The arguments that the `before_tool` hook let pass.
    pub vetted: Option<Value>,
    pub is_reviewed: bool,
    /// When a person approved it.
    pub approved: Option<Timestamp>,
    /// A retry has started it again.
    pub is_restarted: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Stage {
    Ready,
    Started(SideEffect),
    WithChild,
    Over {
        outcome: CallOutcome,
        content: Content,
        /// A child's checked result.
        output: Option<Value>,
    },
}

impl Batch {
    pub const WIDTH: usize = 8;

    pub(super) fn new(number: u32, calls: Vec<ToolCall>, width: usize) -> Self {
        let slot = |call| Slot {
            call,
            stage: Stage::Ready,
            changed: None,
            vetted: None,
            is_reviewed: false,
            approved: None,
            is_restarted: false,
        };
        Self {
            number,
            slots: calls.into_iter().map(slot).collect(),
            width,
        }
    }

    pub fn unfinished(&self) -> impl Iterator<Item = (usize, &Slot)> {
        let slots = self.slots.iter().enumerate();
        slots.filter(|(_, slot)| !matches!(slot.stage, Stage::Over { .. }))
    }

    pub(super) fn first_failure(&self) -> Option<&str> {
        self.slots.iter().find_map(|slot| match &slot.stage {
            Stage::Over {
                outcome, content, ..
            } if *outcome != CallOutcome::Worked => Some(&*content.text),
            _ => None,
        })
    }

    pub(super) fn into_results(self) -> Vec<ToolResult> {
        let result = |slot: Slot| {
            let (outcome, content) = match slot.stage {
                Stage::Over {
                    outcome, content, ..
                } => (outcome, content),
                _ => (
                    CallOutcome::Failed,
                    Content::text("The run ended before this call had a result."),
                ),
            };
            ToolResult {
                call_id: slot.call.id,
                content,
                is_error: outcome != CallOutcome::Worked,
            }
        };
        self.slots.into_iter().map(result).collect()
    }
}

impl Slot {
    /// The tool that stands in for those whose specs are not in the prompt.
    pub const PROXY: &str = "use_tool";

    /// The tool that is really called, and its arguments.
    pub fn target(&self) -> (&str, &Value) {
        let ToolCall {
            name, arguments, ..
        } = &self.call;
        let (name, arguments) = match arguments["name"].as_str() {
            Some(inner) if name == Self::PROXY => (inner, &arguments["arguments"]),
            _ => (name.as_str(), arguments),
        };
        let settled = self.vetted.as_ref().or(self.changed.as_ref());
        (name, settled.unwrap_or(arguments))
    }
}
