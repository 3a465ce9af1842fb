//! Where a workflow that is retried goes on, and what it keeps of its earlier calls.

use super::{CallOutcome, DELEGATE, Resume, Slot, Stage, WorkflowStep};
use crate::model::Content;
use crate::text::excerpt;
use crate::tool::SideEffect;

/// Steps go by their names, as a reload may move them.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) enum Position {
    #[default]
    Start,
    At(String),
    /// The step is finished, and its `repeat_until` may send the workflow back.
    After(String),
    Past(String),
}

impl Position {
    pub fn name(&self) -> Option<&String> {
        match self {
            Self::Start => None,
            Self::At(name) | Self::After(name) | Self::Past(name) => Some(name),
        }
    }

    /// The index of the first step that is still to do. `None` if its step is gone.
    pub fn next_in(&self, steps: &[WorkflowStep]) -> Option<usize> {
        let Some(name) = self.name() else {
            return Some(0);
        };
        let index = steps.iter().position(|step| step.name == *name)?;
        Some(index + usize::from(!matches!(self, Self::At(_))))
    }
}

/// How a workflow stopped.
pub(super) struct Stop<'a> {
    pub position: &'a Position,
    /// The step that the run's reason blames.
    pub failed_step: Option<&'a String>,
    /// How many of that step's calls failed.
    pub failed_calls: usize,
    /// How many failed in the last round of a step whose loop ran out.
    pub failed_in_loop: usize,
}

impl Resume {
    pub(super) fn position(&self, stop: &Stop, steps: &[WorkflowStep]) -> Result<Position, String> {
        let count = stop.failed_calls + stop.failed_in_loop;
        let position = match (self, stop.failed_step) {
            (Self::From(name), _) => Position::At(name.clone()),
            (Self::Result(_), _) if count > 1 => {
                return Err(format!(
                    "{count} items have failed, and a result is for one"
                ));
            }
            (Self::Failed, _) => stop.position.clone(),
            _ if stop.failed_calls > 0 => stop.position.clone(),
            (_, Some(name)) => Position::Past(name.clone()),
            (_, None) => return Err("no step has failed, so there is none to go past".to_owned()),
        };
        let name = position.name().map_or("", |name| name);
        let Some(next) = position.next_in(steps) else {
            let names = Vec::from_iter(steps.iter().map(|step| &*step.name)).join(", ");
            return Err(format!(
                "the workflow has no step `{name}` now; `--from` takes one of: {names}"
            ));
        };
        let failed = stop.failed_step.map(|name| Position::At(name.clone()));
        let reached = failed.iter().chain([stop.position]);
        match reached.filter_map(|it| it.next_in(steps)).max() {
            Some(reached) if next > reached && matches!(self, Self::From(_)) => Err(format!(
                "the run has not got as far as `{name}`; `--skip` goes past a failed step"
            )),
            _ => Ok(position),
        }
    }
}

/// A call from before a retry.
#[derive(Clone, Debug)]
pub(super) struct Earlier {
    pub step: String,
    pub slot: Slot,
    /// A finished call stands even if its step would now make another.
    pub stands: bool,
}

impl Earlier {
    /// What `resume` makes of a call of the step at which the workflow stopped.
    pub fn of_last_step(step: &str, mut slot: Slot, resume: &Resume) -> Self {
        match resume {
            Resume::Skip => slot.is_excused |= slot.failure().is_some(),
            Resume::Result(text) if slot.failure().is_some() => give_result(&mut slot, text),
            _ => {}
        }
        Self {
            step: step.to_owned(),
            slot,
            stands: !matches!(resume, Resume::From(_)),
        }
    }
}

/// The changes from before a retry that no call of today's steps has taken over.
pub(super) fn left_behind(earlier: &[Earlier]) -> Option<String> {
    let slots = earlier.iter().map(|old| &old.slot);
    let made = slots.filter(|it| is_finished_change(it));
    let calls = Vec::from_iter(made.map(|it| format!("{}({})", it.target().0, it.target().1)));
    (!calls.is_empty()).then(|| excerpt(&calls.join(", "), 1_000))
}

/// Whether it is a tool's call that has worked, and was no read.
pub(super) fn is_finished_change(slot: &Slot) -> bool {
    slot.child.is_none() && slot.has_worked() && may_have_changed(slot)
}

type Likeness<'a> = &'a dyn Fn(&Earlier, &Slot) -> bool;

/// Gives a step's new calls what has come of its earlier ones. Nothing that changed something is
/// done again unasked: the same call keeps its result, and a different one needs approval.
pub(super) fn carry_over(earlier: &mut Vec<Earlier>, step: &WorkflowStep, slots: &mut [Slot]) {
    let is_same_item =
        |old: &Earlier, new: &Slot| old.step == step.name && old.slot.item.value == new.item.value;
    let likenesses: [Likeness; 3] = [
        &|old, new| is_same_item(old, new) && is_same_call(&old.slot, new),
        &|old, new| is_same_call(&old.slot, new),
        &is_same_item,
    ];
    let mut pairs: Vec<Option<Earlier>> = vec![None; slots.len()];
    for is_alike in likenesses {
        for (pair, new) in pairs.iter_mut().zip(&*slots).filter(|it| it.0.is_none()) {
            let found = earlier.iter().position(|old| is_alike(old, new));
            *pair = found.map(|index| earlier.remove(index));
        }
    }
    for (_, new) in pairs.iter().zip(&mut *slots).filter(|it| it.0.is_none()) {
        let is_akin = |old: &&Earlier| old.step == step.name || callee(&old.slot) == callee(new);
        // The list may now name twice what it named once.
        let twins = pairs
            .iter()
            .flatten()
            .filter(|old| is_same_call(&old.slot, new));
        let mut related = earlier.iter().filter(is_akin).chain(twins);
        new.is_restarted = related.any(|old| may_have_changed(&old.slot));
    }
    for (old, new) in pairs.into_iter().zip(slots) {
        earlier.extend(old.and_then(|old| succeed(old, new, step)));
    }
}

/// Gives the earlier call back if a later retry must still know of it.
fn succeed(old: Earlier, new: &mut Slot, step: &WorkflowStep) -> Option<Earlier> {
    let (is_same, has_changed) = (is_same_call(&old.slot, new), may_have_changed(&old.slot));
    let is_same_tool_call = is_same && old.slot.child.is_none();
    let is_kept = match old.slot.stage {
        _ if old.slot.item.is_left_out() => false,
        Stage::Over {
            outcome: CallOutcome::Worked,
            ..
        } => old.stands || (is_same_tool_call && has_changed),
        Stage::Over { .. } => old.stands && old.slot.is_excused,
        Stage::Started(_) => is_same,
        Stage::Ready | Stage::WithChild => false,
    };
    if is_kept {
        *new = old.slot;
        return None;
    }
    if old.stands && is_same && step.workflow.is_some() && old.slot.child.is_some() {
        (new.child, new.is_restarted) = (old.slot.child, true);
        return None;
    }
    // The same call with an unknown outcome is dealt with as it is anywhere.
    new.is_restarted = old.slot.is_restarted || (has_changed && !is_same_tool_call);
    has_changed.then_some(Earlier {
        stands: false,
        ..old
    })
}

/// Gives a call that failed the result that a person has named.
pub(super) fn give_result(slot: &mut Slot, text: &str) {
    slot.stage = Stage::Over {
        outcome: CallOutcome::Worked,
        content: Content::text(text),
        output: None,
    };
}

pub(super) fn is_same_call(old: &Slot, new: &Slot) -> bool {
    let is_made = |slot: &Slot| slot.item.obstacle.is_none();
    (old.call.name == new.call.name && is_made(old) && is_made(new))
        && old.call.arguments == new.call.arguments
        && (&old.item.input, &old.item.files) == (&new.item.input, &new.item.files)
}

fn callee(slot: &Slot) -> Option<&str> {
    match slot.target() {
        (DELEGATE, arguments) => arguments["agent"].as_str(),
        (tool, _) => Some(tool),
    }
}

pub(super) fn may_have_changed(slot: &Slot) -> bool {
    let is_refused =
        matches!(slot.stage, Stage::Over { outcome, .. } if outcome == CallOutcome::Failed);
    let can_change = slot.effect.is_some_and(|it| it != SideEffect::Read);
    slot.child.is_some() || (can_change && !is_refused)
}
