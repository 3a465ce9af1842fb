//! Fixed steps in place of a model's choices. Each step becomes a batch of calls.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value};

use super::last_round::{keep_changes, keep_progress};
use super::resume::{
    Earlier, Position, Stop, carry_over, give_result, left_behind, may_have_changed,
};
use super::round::{Returns, retries_failures};
use super::step_guard::{Causes, Evidence, has_errors};
use super::workflow_ending::Work;
use super::{
    Action, Arrival, Batch, Cause, Ending, Item, Omission, OnError, Part, Record, Resume, Slot,
    WorkflowStep, step_guard, step_result,
};
use crate::event::Outcome;
use crate::template::Scope;

/// How far a workflow has got.
#[derive(Clone, Debug, Default)]
pub(super) struct WorkflowProgress {
    position: Position,
    /// The step that was finished last.
    latest: Option<String>,
    /// The step that ended the run.
    pub failed_step: Option<String>,
    pub rounds: BTreeMap<usize, u32>,
    results: Map<String, Value>,
    /// Of each finished step's latest round.
    pub calls: BTreeMap<String, Vec<Slot>>,
    /// From before a retry, of the steps that are to be done again.
    earlier: Vec<Earlier>,
    /// The steps that changed something before a retry, and that a loop may come back to.
    changed_before_retry: BTreeSet<String>,
    pub returns: Returns,
}

impl WorkflowProgress {
    pub fn is_at(&self, step: &String) -> bool {
        matches!(&self.position, Position::At(name) if name == step)
    }

    pub fn has_result(&self, step: &str) -> bool {
        self.results.contains_key(step)
    }

    /// The one that it is at, or has just finished.
    pub fn step<'a>(&self, steps: &'a [WorkflowStep]) -> Option<&'a WorkflowStep> {
        steps
            .iter()
            .find(|step| Some(&step.name) == self.position.name())
    }

    /// How many steps it has done or passed over.
    pub fn reached(&self, steps: &[WorkflowStep], ending: Option<&Ending>) -> usize {
        let failed = steps
            .iter()
            .position(|it| Some(&it.name) == self.failed_step.as_ref());
        match ending.map(|ending| ending.outcome) {
            Some(Outcome::Done | Outcome::Skipped) => steps.len(),
            _ => (failed.or(self.position.next_in(steps))).unwrap_or_default(),
        }
    }

    pub fn begin(&mut self, steps: &[WorkflowStep], index: usize, slots: &mut [Slot]) {
        let step = &steps[index];
        let is_back = matches!(self.position, Position::After(_));
        let end = self.position.next_in(steps).filter(|_| is_back);
        let repeated = end.and_then(|end| steps.get(index..end)).unwrap_or(&[]);
        self.returns.count(repeated);
        // A loop inside this one has all its rounds again.
        let inner = index..index + repeated.len().saturating_sub(1);
        self.rounds.retain(|step, _| !inner.contains(step));
        if repeated.len() == 1 && retries_failures(step) {
            keep_progress(step, self.last_round(step), slots);
        }
        (self.position, self.failed_step) = (Position::At(step.name.clone()), None);
        *self.rounds.entry(index).or_default() += 1;
        if !self.earlier.is_empty() {
            carry_over(&mut self.earlier, step, slots);
        }
        let is_redone = self.changed_before_retry.remove(&step.name);
        for slot in slots {
            slot.is_restarted |= is_redone;
            slot.is_excused |= step.on_error == OnError::Continue;
        }
    }

    fn last_round(&self, step: &WorkflowStep) -> &[Slot] {
        self.calls.get(&step.name).map_or(&[], Vec::as_slice)
    }

    /// The last round's calls, if the run has failed because their step's loop ran out.
    fn exhausted_round(&self, steps: &[WorkflowStep]) -> &[Slot] {
        let is_exhausted =
            matches!(&self.position, Position::After(it) if Some(it) == self.failed_step.as_ref());
        (self.step(steps).filter(|_| is_exhausted)).map_or(&[], |step| self.last_round(step))
    }

    pub fn complete(&mut self, steps: &[WorkflowStep], mut batch: Batch) {
        let Some(step) = self.step(steps) else {
            return;
        };
        keep_changes(self.last_round(step), &mut batch.slots);
        let (name, result) = (step.name.clone(), step_result::of(step, &batch.slots));
        (self.position, self.latest) = (Position::After(name.clone()), Some(name.clone()));
        self.calls.insert(name.clone(), batch.slots);
        if self.results.insert(name, result).is_some() {
            self.drop_outdated(steps, step);
        }
    }

    /// Where `resume` would go on among today's steps. `open` is the batch that did not finish.
    pub fn position_after(
        &self,
        resume: &Resume,
        steps: &[WorkflowStep],
        open: Option<&Batch>,
    ) -> Result<Position, String> {
        let slots = open.iter().flat_map(|batch| &batch.slots);
        let stop = Stop {
            position: &self.position,
            failed_step: self.failed_step.as_ref(),
            failed_calls: slots
                .filter(|it| it.failure().is_some() && !it.is_excused)
                .count(),
            failed_in_loop: (self.exhausted_round(steps).iter())
                .filter(|it| it.failure().is_some())
                .count(),
        };
        resume.position(&stop, steps)
    }

    /// Fails if going on at `next` would pass over one of today's `steps` that the run has not come
    /// to under the `old` ones. Such a step may be a new guard for what follows it.
    pub fn require_reached(
        &self,
        next: &Position,
        old: &[WorkflowStep],
        steps: &[WorkflowStep],
    ) -> Result<(), String> {
        let failed = self.failed_step.clone().map(Position::Past);
        let ends = failed.iter().chain([&self.position]);
        let reached = &old[..ends.filter_map(|it| it.next_in(old)).max().unwrap_or(0)];
        let mut behind = steps.iter().take(next.next_in(steps).unwrap_or(0));
        match behind.find(|step| reached.iter().all(|it| it.name != step.name)) {
            Some(WorkflowStep { name, .. }) => Err(format!(
                "the step `{name}` now comes earlier, and this run has not done it; go on with `--from {name}`"
            )),
            None => Ok(()),
        }
    }

    pub fn resume(&mut self, resume: &Resume, steps: &[WorkflowStep], open: Option<Batch>) {
        let Ok(position) = self.position_after(resume, steps, open.as_ref()) else {
            return;
        };
        let stopped_at = self.position.name().cloned().unwrap_or_default();
        let slots = open.into_iter().flat_map(|batch| batch.slots);
        let of_last_step = slots.map(|slot| Earlier::of_last_step(&stopped_at, slot, resume));
        // The newest come first, so that they are matched first.
        self.earlier.splice(0..0, of_last_step);
        let behind = &steps[..position.next_in(steps).unwrap_or_default()];
        let is_ahead = |name: &String| behind.iter().all(|step| step.name != *name);
        if let Resume::From(_) = resume {
            self.results.retain(|name, _| !is_ahead(name));
            self.earlier.iter_mut().for_each(|it| it.stands = false);
            for (step, slots) in self.calls.extract_if(.., |name, _| is_ahead(name)) {
                self.earlier.extend(slots.into_iter().map(|slot| Earlier {
                    step: step.clone(),
                    slot,
                    stands: false,
                }));
            }
        }
        let changed = self
            .calls
            .iter()
            .filter(|(_, slots)| slots.iter().any(may_have_changed));
        self.changed_before_retry
            .extend(changed.map(|(step, _)| step.clone()));
        match (&position, resume) {
            (Position::Past(name), Resume::Result(text)) => {
                let mut slots = self.exhausted_round(steps).to_vec();
                let failed = slots.iter_mut().find(|it| it.failure().is_some());
                let result = match failed.zip(self.step(steps)) {
                    Some((slot, step)) => {
                        give_result(slot, text);
                        let result = step_result::of(step, &slots);
                        self.calls.insert(name.clone(), slots);
                        result
                    }
                    None => step_result::of_text(text),
                };
                self.results.insert(name.clone(), result);
                self.latest = Some(name.clone());
            }
            (Position::Past(name), Resume::Skip) => {
                // Only a loop's last step has a result of this round to go on with.
                let finished = (self.results.remove(name))
                    .filter(|_| matches!(&self.position, Position::After(it) if it == name));
                let result = step_result::of_skipped_step(finished);
                self.results.insert(name.clone(), result);
                self.latest = Some(name.clone());
            }
            _ => {}
        }
        (self.position, self.failed_step) = (position, None);
    }

    /// A step that this round leaves out must not keep what it made of the last round's results.
    fn drop_outdated(&mut self, steps: &[WorkflowStep], redone: &WorkflowStep) {
        let mut changed = vec![&redone.name];
        let later = steps
            .iter()
            .skip_while(|step| step.name != redone.name)
            .skip(1);
        for step in later.filter(|step| step.when.is_some()) {
            if changed.iter().any(|name| step.reads(name)) {
                self.results.remove(&step.name);
                changed.push(&step.name);
            }
        }
    }

    pub fn failure(&self, batch: &Batch) -> Action {
        self.fail(&step_result::failure(&batch.slots))
    }

    fn fail(&self, why: &str) -> Action {
        failed(self.position.name().map_or("", |name| name), why)
    }

    pub fn next(&self, steps: &[WorkflowStep], arrival: &Arrival) -> Action {
        let scope = self.scope(arrival);
        let from = match self.resume_at(steps, &scope) {
            Ok(from) => from,
            Err(why) => return self.fail(&why),
        };
        let skipped = self.skipped(steps);
        for (index, step) in steps.iter().enumerate().skip(from) {
            if self.lacks_work(step, &skipped) {
                continue;
            }
            let evidence = self.evidence(&steps[..index]);
            match step
                .when_of_step()
                .map(|when| evidence.supports(when, &scope))
            {
                Some(Ok(false)) => continue,
                Some(Err(error)) => return failed(&step.name, &format!("when: {error}")),
                Some(Ok(true)) | None => {}
            }
            let (uses, list) = (step.uses(), step.list_template());
            let sound = (evidence.require_sources(&uses))
                .and_then(|()| step_guard::require_json(&step.reads_for_calls(), &self.results))
                .and_then(|()| {
                    list.map_or(Ok(()), |it| {
                        evidence.require_sifted(&it, &uses.when, &scope)
                    })
                });
            if let Err(why) = sound {
                return failed(&step.name, &why);
            }
            let calls = step.calls(&scope, &evidence, &arrival.files);
            let (calls, mut items): (Vec<_>, Vec<_>) = match calls {
                Ok(calls) => calls.into_iter().unzip(),
                Err(error) => return failed(&step.name, &error.to_string()),
            };
            if items.iter().all(|item| *item == Item::default()) {
                items.clear();
            }
            return Action::Record(Record::Stepped {
                step: index,
                name: step.name.clone(),
                calls,
                items,
            });
        }
        let is_child = (arrival.lineage.as_ref()).is_some_and(|it| !it.ancestors.is_empty());
        let work = Work {
            steps,
            results: &self.results,
            calls: &self.calls,
            latest: self.latest.as_ref(),
            left_behind: left_behind(&self.earlier),
        };
        Action::End(work.ending(is_child))
    }

    /// Those between the last step and `next`, or the end.
    pub fn left_out(
        &self,
        steps: &[WorkflowStep],
        arrival: &Arrival,
        next: Option<usize>,
    ) -> Vec<Omission> {
        let skipped = self.skipped(steps);
        if skipped.is_empty() && steps.iter().all(|step| step.when.is_none()) {
            return Vec::new();
        }
        let from = self.resume_at(steps, &self.scope(arrival));
        let passed = steps.iter().take(next.unwrap_or(steps.len()));
        let omission = |step: &WorkflowStep| {
            let why = match self.lacks_work(step, &skipped) {
                true => "the steps that it reads found nothing to do",
                false => step.when_of_step().and(Some("its `when` is false"))?,
            };
            Some(Omission::new(Part::Step, &step.name, why))
        };
        let passed = passed.skip(from.unwrap_or(usize::MAX));
        passed.filter_map(omission).collect()
    }

    /// The steps that found nothing to do, and those that are left out because of them.
    fn skipped<'a>(&self, steps: &'a [WorkflowStep]) -> Vec<&'a String> {
        let mut skipped = Vec::new();
        for step in steps {
            if self.is_skipped(&step.name) || self.lacks_work(step, &skipped) {
                skipped.push(&step.name);
            }
        }
        skipped
    }

    fn is_skipped(&self, step: &str) -> bool {
        (self.results.get(step)).is_some_and(step_guard::is_skipped)
    }

    fn lacks_work(&self, step: &WorkflowStep, skipped: &[&String]) -> bool {
        !skipped.is_empty() && step.lacks_work(skipped, |name| self.has_result(name))
    }

    /// `steps` are those that the run has got past.
    fn evidence<'a>(&'a self, steps: &'a [WorkflowStep]) -> Evidence<'a> {
        let mut evidence = Evidence {
            results: &self.results,
            causes: Causes::new(),
            partial: Causes::new(),
        };
        let has_any_errors = self.results.values().any(has_errors);
        for step in steps.iter().filter(|_| has_any_errors) {
            let cause = |source: &String| match self.results.get_key_value(source) {
                Some((name, result)) => has_errors(result).then_some(&**name),
                None => evidence.causes.get(&**source).copied(),
            };
            let (cause, found) = match self.has_result(&step.name) {
                true => (evidence.source_of_part(&step.uses()), &mut evidence.partial),
                false => (step.sources().iter().find_map(cause), &mut evidence.causes),
            };
            found.extend(cause.map(|cause| (&*step.name, cause)));
        }
        evidence
    }

    fn scope(&self, arrival: &Arrival) -> Scope {
        let scope = arrival.event.scope().with("steps", &self.results);
        match &arrival.input {
            Some(input) => scope.with("input", input),
            None => scope,
        }
    }

    fn resume_at(&self, steps: &[WorkflowStep], scope: &Scope) -> Result<usize, String> {
        let next = self.position.next_in(steps).unwrap_or(steps.len());
        let (Position::After(_), Some(step)) = (&self.position, self.step(steps)) else {
            return Ok(next);
        };
        let until = (step.repeat_until.as_ref())
            .filter(|_| step.repeat_from.is_some() || !self.is_skipped(&step.name))
            .map(|until| self.evidence(&steps[..next]).supports(until, scope));
        if until
            .transpose()
            .map_err(|error| format!("repeat_until: {error}"))?
            != Some(false)
        {
            return Ok(next);
        }
        let (index, rounds) = (next - 1, step.rounds.unwrap_or(3));
        if self.rounds.get(&index).is_some_and(|done| *done >= rounds) {
            let slots = self.last_round(step);
            let has_failed = slots.iter().any(|it| it.failure().is_some());
            let errors = has_failed.then(|| step_result::failure(slots));
            let why = format!("`repeat_until` does not hold after {rounds} rounds");
            return Err(match errors.or_else(|| step_result::errors_below(slots)) {
                Some(errors) => format!("{why}: {errors}"),
                None => why,
            });
        }
        let earlier = steps
            .iter()
            .position(|other| Some(&other.name) == step.repeat_from.as_ref());
        Ok(earlier.unwrap_or(index))
    }
}

fn failed(step: &str, why: &str) -> Action {
    Action::End(Ending::new(
        Cause::Step(step.to_owned()),
        format!("step `{step}` failed: {why}"),
    ))
}
