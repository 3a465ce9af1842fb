//! A workflow's run as its steps and items, for people to read.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{CallOutcome, DELEGATE, Slot, Stage, State, WorkflowStep};
use crate::id::RunId;
use crate::text::cut_middle;

const TEXT_BYTES: usize = 4_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StepView {
    pub name: String,
    pub state: Progress,
    /// Of its latest round. A step without `for_each` has one.
    pub items: Vec<ItemView>,
}

impl StepView {
    pub fn has_result_for(&self, child: RunId) -> bool {
        (self.items.iter()).any(|item| item.child == Some(child) && item.state == Progress::Done)
    }
}

/// Long texts are cut. The journal has them whole.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ItemView {
    pub label: Option<String>,
    pub state: Progress,
    /// The prompt, or the arguments or `input` as JSON.
    pub input: String,
    /// The result, or the error.
    pub result: Option<String>,
    pub child: Option<RunId>,
}

/// A step is in the first of these states that one of its items is in.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum Progress {
    Running,
    /// For a person, or for its next try.
    Waiting,
    Failed,
    /// The run ended while it was under way.
    Stopped,
    Pending,
    /// It failed, and the workflow went past it.
    Skipped,
    Done,
    #[strum(to_string = "left out")]
    LeftOut,
}

/// Empty for a run that is not a workflow's, or has not begun.
pub fn outline(state: &State) -> Vec<StepView> {
    let steps = state.steps();
    let progress = &state.workflow;
    let reached = progress.reached(steps, state.attempt.ending.as_ref());
    let view = |(index, step): (usize, &WorkflowStep)| {
        let open = state.batch.as_ref().filter(|_| progress.is_at(&step.name));
        let slots = open.map(|it| &it.slots).or(progress.calls.get(&step.name));
        let slots = slots.filter(|_| open.is_some() || progress.has_result(&step.name));
        let item = |(call, slot)| item(state, call, slot);
        let items = Vec::from_iter(slots.into_iter().flatten().enumerate().map(item));
        let state = match items.iter().map(|it| it.state).min() {
            _ if progress.failed_step.as_ref() == Some(&step.name) => Progress::Failed,
            Some(state) => state,
            None if slots.is_some() => Progress::Done,
            None if progress.has_result(&step.name) => Progress::Skipped,
            None if index < reached => Progress::LeftOut,
            None => Progress::Pending,
        };
        StepView {
            name: step.name.clone(),
            state,
            items,
        }
    };
    steps.iter().enumerate().map(view).collect()
}

fn item(run: &State, call: usize, slot: &Slot) -> ItemView {
    let is_resting = |child| run.attempt.resting.contains(&child);
    let waits = run.is_asking_about(call) || slot.child.is_some_and(is_resting);
    let deferral = slot.deferral.as_ref().map(|it| &it.error);
    let (state, result) = match &slot.stage {
        _ if slot.item.is_left_out() => (Progress::LeftOut, None),
        Stage::Over {
            outcome, content, ..
        } => match outcome {
            CallOutcome::Worked => (Progress::Done, Some(&content.text)),
            _ if slot.is_excused => (Progress::Skipped, Some(&content.text)),
            _ => (Progress::Failed, Some(&content.text)),
        },
        _ if run.attempt.ending.is_some() => (Progress::Stopped, deferral),
        _ if waits => (Progress::Waiting, None),
        Stage::Ready if deferral.is_some() => (Progress::Waiting, deferral),
        Stage::Ready => (Progress::Pending, None),
        Stage::Started(_) | Stage::WithChild => (Progress::Running, None),
    };
    let input = match (slot.target(), &slot.item.input) {
        (_, Some(input)) => input,
        _ if slot.item.obstacle.is_some() => slot.item.value.as_ref().unwrap_or(&Value::Null),
        ((DELEGATE, arguments), _) => &arguments["task"],
        ((_, arguments), _) => arguments,
    };
    let input = (input.as_str()).map_or_else(|| input.to_string(), str::to_owned);
    let cut = |text: &String| cut_middle(text, TEXT_BYTES).into_owned();
    ItemView {
        label: slot.item.label(),
        state,
        input: cut(&input),
        result: result.map(cut),
        child: slot.child,
    }
}
