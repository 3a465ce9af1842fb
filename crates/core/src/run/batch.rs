//! The calls of one turn, and how far each has got.

use jiff::Timestamp;
use serde_json::Value;

use super::{CallOutcome, Item, Obstacle};
use crate::id::RunId;
use crate::model::{Content, ToolCall, ToolResult};
use crate::tool::{LoginNeeded, Resumption, SideEffect};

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
    /// The bound values that they were shown, in canonical form.
    pub approved_bound: Option<String>,
    /// A retry has started it in place of a call that may have changed something.
    pub is_restarted: bool,
    /// Set once it has been started.
    pub effect: Option<SideEffect>,
    /// The run that does it. While it is `Ready`, that is a run which has failed, and is to go on.
    pub child: Option<RunId>,
    /// That run found nothing to do.
    pub is_skipped: bool,
    /// What that run went past.
    pub errors_below: Vec<String>,
    pub item: Item,
    pub deferral: Option<Deferral>,
    /// The login that it waits for, and when it is tried again even without one.
    pub login: Option<(LoginNeeded, Timestamp)>,
    /// Set once its tool has stopped to ask a person. The input is missing until they answer.
    pub resumption: Option<Resumption>,
    /// Its workflow goes on if it fails.
    pub is_excused: bool,
}

/// A call could not begin or has failed in a way that may pass, and will be tried again.
#[derive(Clone, Debug)]
pub struct Deferral {
    pub failures: u32,
    /// How often it could not begin.
    pub waits: u32,
    pub error: String,
    pub until: Timestamp,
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

    /// `items` is empty unless a workflow's calls need them.
    pub(super) fn new(number: u32, calls: Vec<ToolCall>, items: Vec<Item>, width: usize) -> Self {
        let items = items
            .into_iter()
            .chain(std::iter::repeat_with(Item::default));
        let slots = calls.into_iter().zip(items);
        Self {
            number,
            slots: slots.map(|(call, item)| Slot::new(call, item)).collect(),
            width,
        }
    }

    pub fn unfinished(&self) -> impl Iterator<Item = (usize, &Slot)> {
        let slots = self.slots.iter().enumerate();
        slots.filter(|(_, slot)| !matches!(slot.stage, Stage::Over { .. }))
    }

    /// How many of the calls before this one are for an equal item.
    pub(super) fn equal_before(&self, call: usize) -> usize {
        let is_equal = |it: &&Slot| it.item.value == self.slots[call].item.value;
        self.slots[..call].iter().filter(is_equal).count()
    }

    /// Whether a call has failed that its workflow may not go past.
    pub(super) fn has_failed(&self) -> bool {
        (self.slots.iter()).any(|slot| slot.failure().is_some() && !slot.is_excused)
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

    fn new(call: ToolCall, item: Item) -> Self {
        let over = |outcome, text: &str| Stage::Over {
            outcome,
            content: Content::text(text),
            output: None,
        };
        Self {
            call,
            stage: match &item.obstacle {
                None => Stage::Ready,
                Some(Obstacle::LeftOut) => over(CallOutcome::Worked, ""),
                Some(Obstacle::Broken(why)) => over(CallOutcome::Failed, why),
            },
            changed: None,
            vetted: None,
            is_reviewed: false,
            approved: None,
            approved_bound: None,
            is_restarted: false,
            effect: None,
            child: None,
            is_skipped: false,
            errors_below: Vec::new(),
            item,
            deferral: None,
            login: None,
            resumption: None,
            is_excused: false,
        }
    }

    pub(super) fn has_worked(&self) -> bool {
        matches!(self.stage, Stage::Over { outcome, .. } if outcome == CallOutcome::Worked)
    }

    pub fn failure(&self) -> Option<&str> {
        match &self.stage {
            Stage::Over {
                outcome, content, ..
            } if *outcome != CallOutcome::Worked => Some(&content.text),
            _ => None,
        }
    }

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
