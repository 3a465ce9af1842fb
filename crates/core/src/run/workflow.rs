//! Fixed steps in place of a model's choices. Each step becomes a batch of calls.

use super::{Action, Batch, Cause, Ending, Omission, Part, Record, Stage, WorkflowStep};
use crate::{event::Event, json, template::Scope, text::excerpt};
use serde_json::{Map, Value, json};
use std::collections::BTreeMap;

/// How far a workflow has got.
#[derive(Clone, Debug, Default)]
pub(super) struct WorkflowProgress {
    /// The step that was begun last.
    pub step: Option<usize>,
    pub rounds: BTreeMap<usize, u32>,
    results: Map<String, Value>,
}

impl WorkflowProgress {
    pub fn begin(&mut self, step: usize) {
        self.step = Some(step);
        *self.rounds.entry(step).or_default() += 1;
    }

    pub fn complete(&mut self, steps: &[WorkflowStep], batch: Batch) {
        let Some(step) = self.step.and_then(|index| steps.get(index)) else {
            return;
        };
        let results = batch.slots.into_iter().filter_map(|slot| match slot.stage {
            Stage::Over {
                content, output, ..
            } => {
                let parsed = || json::parse(&content.text).ok();
                let output = output
                    .or_else(parsed)
                    .filter(|value| !json::is_too_deep(value));
                Some(json!({ "text": content.text, "output": output }))
            }
            _ => None,
        });
        let mut results: Vec<Value> = results.collect();
        let result = if step.for_each.is_some() {
            let texts: Vec<_> = results
                .iter()
                .filter_map(|one| one["text"].as_str())
                .collect();
            let outputs: Vec<_> = results.iter().map(|one| &one["output"]).collect();
            json!({ "text": texts.join("\n\n"), "output": outputs, "results": results })
        } else {
            results.pop().unwrap_or_default()
        };
        if self.results.insert(step.name.clone(), result).is_some() {
            self.drop_outdated(steps, step);
        }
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

    pub fn failure(&self, steps: &[WorkflowStep], why: &str) -> Action {
        let step = self.step.and_then(|index| steps.get(index));
        failed(step.map_or("", |step| &step.name), &excerpt(why, 500))
    }

    pub fn next(&self, steps: &[WorkflowStep], event: &Event) -> Action {
        let scope = self.scope(event);
        let from = match self.resume_at(steps, &scope) {
            Ok(from) => from,
            Err(why) => return self.failure(steps, &why),
        };
        for (index, step) in steps.iter().enumerate().skip(from) {
            let calls = match step.when.as_ref().map(|when| when.holds(&scope)) {
                Some(Ok(false)) => continue,
                Some(Err(error)) => return failed(&step.name, &format!("when: {error}")),
                Some(Ok(true)) | None => step.calls(&scope),
            };
            return match calls {
                Ok(calls) => Action::Record(Record::Stepped {
                    step: index,
                    name: step.name.clone(),
                    calls,
                }),
                Err(error) => failed(&step.name, &error.to_string()),
            };
        }
        Action::End(self.ending(steps))
    }

    /// Those between the last step and `next`, or the end.
    pub fn left_out(
        &self,
        steps: &[WorkflowStep],
        event: &Event,
        next: Option<usize>,
    ) -> Vec<Omission> {
        if steps.iter().all(|step| step.when.is_none()) {
            return Vec::new();
        }
        let from = self.resume_at(steps, &self.scope(event));
        let passed = steps.iter().take(next.unwrap_or(steps.len()));
        let omission =
            |step: &WorkflowStep| Omission::new(Part::Step, &step.name, "its `when` is false");
        passed
            .skip(from.unwrap_or(usize::MAX))
            .map(omission)
            .collect()
    }

    fn scope(&self, event: &Event) -> Scope {
        Scope::default()
            .with("event", event)
            .with("steps", &self.results)
    }

    fn resume_at(&self, steps: &[WorkflowStep], scope: &Scope) -> Result<usize, String> {
        let Some((index, step)) = self.step.and_then(|index| Some((index, steps.get(index)?)))
        else {
            return Ok(0);
        };
        let until = step.repeat_until.as_ref().map(|until| until.holds(scope));
        if until
            .transpose()
            .map_err(|error| format!("repeat_until: {error}"))?
            != Some(false)
        {
            return Ok(index + 1);
        }
        let rounds = step.rounds.unwrap_or(3);
        if self.rounds.get(&index).is_some_and(|done| *done >= rounds) {
            return Err(format!(
                "`repeat_until` does not hold after {rounds} rounds"
            ));
        }
        let earlier = steps
            .iter()
            .position(|other| Some(&other.name) == step.repeat_from.as_ref());
        Ok(earlier.unwrap_or(index))
    }

    /// The result is that of the last step; a loop's is that of the step that it goes back to.
    fn ending(&self, steps: &[WorkflowStep]) -> Ending {
        let last = self.step.and_then(|index| steps.get(index));
        let name = last.map(|step| step.repeat_from.as_ref().unwrap_or(&step.name));
        match name.and_then(|name| self.results.get(name)) {
            None => Ending::new(Cause::NothingToDo, "no step applied"),
            Some(result) => {
                let text = result["text"]
                    .as_str()
                    .filter(|text| !text.trim().is_empty());
                Ending {
                    output: Some(result["output"].clone()).filter(|output| !output.is_null()),
                    ..Ending::new(Cause::Answered, "every step is done")
                        .with_text(text.unwrap_or("Done."))
                }
            }
        }
    }
}

fn failed(step: &str, why: &str) -> Action {
    Action::End(Ending::new(
        Cause::Step(step.to_owned()),
        format!("step `{step}` failed: {why}"),
    ))
}
