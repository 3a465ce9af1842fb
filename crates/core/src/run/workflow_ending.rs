//! How a workflow ends once it has no step left.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::step_guard::{has_errors, has_failed, is_skipped};
use super::{Cause, Ending, Slot, WorkflowStep, step_result};

/// What its steps came to, by their names.
pub(super) struct Work<'a> {
    pub steps: &'a [WorkflowStep],
    pub results: &'a Map<String, Value>,
    pub calls: &'a BTreeMap<String, Vec<Slot>>,
    /// The step that was finished last.
    pub latest: Option<&'a String>,
    /// The changes from before a retry that no step has taken over, in words.
    pub left_behind: Option<String>,
}

impl Work<'_> {
    /// The result is that of the last step; a loop's is that of the step that it goes back to.
    pub fn ending(&self, is_child: bool) -> Ending {
        let last = self.steps.iter().find(|it| Some(&it.name) == self.latest);
        let name = (last.and_then(|step| step.repeat_from.as_ref())).or(self.latest);
        let Some((name, result)) = name.and_then(|name| self.results.get_key_value(name)) else {
            return Ending::new(Cause::NothingToDo, "no step applied");
        };
        let errors = Vec::from_iter(self.steps.iter().flat_map(|it| self.errors_of(&it.name)));
        let reason = self.reason(&errors);
        let skipped = self.calls.get(name).filter(|_| is_skipped(result));
        if let Some(why) = skipped.and_then(|slots| step_result::why_skipped(slots)) {
            let reason = format!("{reason}; step `{name}`: {why}");
            return Ending {
                errors,
                ..Ending::new(Cause::NothingToDo, reason)
            };
        }
        let text = match result["text"].as_str() {
            Some(text) if !text.trim().is_empty() => text,
            // A parent would take any words for data.
            _ if is_child => "",
            _ if errors.is_empty() => "Done.",
            _ => "It ended with errors, and without a result.",
        };
        let cause = match has_failed(result) {
            true => Cause::WithoutResult,
            false => Cause::Answered,
        };
        Ending {
            errors,
            output: Some(result["output"].clone()).filter(|output| !output.is_null()),
            ..Ending::new(cause, reason).with_text(text)
        }
    }

    fn reason(&self, errors: &[String]) -> String {
        let reason = match errors {
            [] => "every step is done".to_owned(),
            _ => format!("it went past errors: {}", errors.join("; ")),
        };
        match &self.left_behind {
            Some(calls) => format!(
                "{reason}; calls from before the retry still stand, and are not in the result: {calls}"
            ),
            None => reason,
        }
    }

    fn errors_of(&self, step: &str) -> Vec<String> {
        if !self.results.get(step).is_some_and(has_errors) {
            return Vec::new();
        }
        let slots = self.calls.get(step).map_or(&[][..], Vec::as_slice);
        let has_failed = slots.iter().any(|it| it.failure().is_some());
        let own =
            has_failed.then(|| format!("step `{step}` failed: {}", step_result::failure(slots)));
        let below = step_result::errors_below(slots).map(|it| format!("in step `{step}`: {it}"));
        match (own, below) {
            (None, None) => vec![format!("step `{step}` was skipped")],
            (own, below) => own.into_iter().chain(below).collect(),
        }
    }
}
