//! The rounds of a workflow's loops, by which a call is told from its repeat.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::step_reads::{Lack, Read};
use super::{Item, WorkflowStep, canonical};
use crate::id::RunId;
use crate::store::Key;

/// A step in a loop, and how often the loop has come back to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Round {
    pub run: RunId,
    pub step: String,
    pub number: u32,
    /// The steps and items that lead from the loop to a call. Two items may make equal calls.
    pub path: Key,
    /// The loop does only its failed items again.
    pub retries_failures: bool,
}

impl Round {
    /// Follows the path to an item of a step, whose list has `equal_before` such items before it.
    pub(super) fn enter(&mut self, step: &WorkflowStep, item: &Item, equal_before: usize) {
        self.path = (Key::new(self.path.as_str()).and(&step.name))
            .and(item.value.as_ref().map(canonical).unwrap_or_default())
            .and(equal_before);
    }
}

/// How often a loop has come back to each step, other than to poll it.
#[derive(Clone, Debug, Default)]
pub(super) struct Returns(BTreeMap<String, u32>);

impl Returns {
    /// The last of `steps` has sent the workflow back to the first.
    pub fn count(&mut self, steps: &[WorkflowStep]) {
        let tested = steps.last().map_or_else(Vec::new, tested_by);
        for step in steps.iter().filter(|step| !is_polled(step, &tested)) {
            *self.0.entry(step.name.clone()).or_default() += 1;
        }
    }

    /// `None` if no loop can come back to the step.
    pub fn round(&self, run: RunId, steps: &[WorkflowStep], step: &WorkflowStep) -> Option<Round> {
        let index = steps.iter().position(|it| it.name == step.name)?;
        let is_behind = |name: &String| steps[..=index].iter().any(|it| it.name == *name);
        let ends = steps[index..].iter().filter(|it| it.repeat_until.is_some());
        let loops = ends.filter(|it| is_behind(it.repeat_from.as_ref().unwrap_or(&it.name)));
        let loops = loops.count();
        (loops > 0).then(|| Round {
            run,
            step: step.name.clone(),
            number: self.0.get(&step.name).copied().unwrap_or_default(),
            path: Key::new("loop"),
            retries_failures: loops == 1 && retries_failures(step),
        })
    }
}

/// Whether the step is a loop of its own that is there to try its failed items again.
pub(super) fn retries_failures(step: &WorkflowStep) -> bool {
    let is_of_errors =
        |it: &Read| it.step == step.name && it.field.as_deref() == Some(Lack::Errors.field());
    let tested = tested_by(step);
    step.repeat_from.is_none() && !tested.is_empty() && tested.iter().all(is_of_errors)
}

/// Whether a loop waits for the answer to the step's one call, and for nothing else.
fn is_polled(step: &WorkflowStep, tested: &[Read]) -> bool {
    let is_one_call = step.tool.is_some() && step.for_each.is_none();
    is_one_call && !tested.is_empty() && tested.iter().all(|it| it.step == step.name)
}

fn tested_by(step: &WorkflowStep) -> Vec<Read> {
    (step.repeat_until.as_ref()).map_or_else(Vec::new, |it| Read::all_in(&it.as_template()))
}
