//! What a step's calls take over from the last round of their loop.

use super::resume::{is_finished_change, is_same_call};
use super::{Slot, Stage, WorkflowStep};

/// Keeps what the last round has finished, and has each workflow that failed go on where it stopped.
pub(super) fn keep_progress(step: &WorkflowStep, last_round: &[Slot], slots: &mut [Slot]) {
    for (old, new) in pairs(last_round, slots) {
        if old.has_worked() {
            *new = old.clone();
        } else if step.workflow.is_some() && old.child.is_some() && new.stage == Stage::Ready {
            (new.child, new.is_restarted) = (old.child, true);
        }
    }
}

/// To deny the repeat of a change does not undo the change, so its result stands.
pub(super) fn keep_changes(last_round: &[Slot], slots: &mut [Slot]) {
    for (old, new) in pairs(last_round, slots) {
        if is_finished_change(old) && new.effect.is_none() && new.failure().is_some() {
            *new = old.clone();
        }
    }
}

/// Each of `slots` whose item made the same call in the last round, with that call.
fn pairs<'a>(last_round: &'a [Slot], slots: &'a mut [Slot]) -> Vec<(&'a Slot, &'a mut Slot)> {
    let mut unpaired = Vec::from_iter(last_round);
    let pair = |new: &'a mut Slot| {
        let is_same = |old: &&Slot| old.item.value == new.item.value && is_same_call(old, new);
        let index = unpaired.iter().position(is_same)?;
        Some((unpaired.remove(index), new))
    };
    slots.iter_mut().filter_map(pair).collect()
}
