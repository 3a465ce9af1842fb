//! What the calls of a workflow's step come to: a result for later templates, or a failure in words.

use serde_json::{Value, json};

use super::step_guard::has_errors;
use super::{CallOutcome, OnError, Slot, Stage, WorkflowStep};
use crate::json;
use crate::text::excerpt;

/// How many items a failure names, of the failed and of the finished ones.
const NAMED_ITEMS: usize = 20;

/// `steps.NAME`. Only `results` has a place for an item that failed, was left out or was skipped.
pub(super) fn of(step: &WorkflowStep, slots: &[Slot]) -> Value {
    let results = Vec::from_iter(slots.iter().map(finished));
    let mut result = if step.for_each.is_some() {
        let field = |name| results.iter().flatten().map(move |it| &it[name]);
        let texts = Vec::from_iter(field("text").filter_map(Value::as_str));
        let outputs = Vec::from_iter(field("output"));
        json!({ "text": texts.join("\n\n"), "output": outputs, "results": results })
    } else {
        let only = results.into_iter().flatten().next();
        only.unwrap_or_else(|| of_text(""))
    };
    let errors = Vec::from_iter(slots.iter().enumerate().filter_map(|(index, slot)| {
        let below = || Some(slot.errors_below.join("; ")).filter(|it| !it.is_empty());
        let error = slot.failure().map(str::to_owned).or_else(below)?;
        Some(json!({ "index": index, "item": slot.item.value, "error": error }))
    }));
    if step.on_error == OnError::Continue || !errors.is_empty() {
        result["errors"] = errors.into();
    }
    let mut taken = slots.iter().filter(|it| !it.item.is_left_out()).peekable();
    if taken.peek().is_some() && taken.all(|it| it.is_skipped) {
        result["skipped"] = true.into();
    }
    result
}

pub(super) fn of_text(text: &str) -> Value {
    let output = json::parse(text).ok().filter(|it| !json::is_too_deep(it));
    json!({ "text": text, "output": output })
}

/// For a step that a person has skipped. It failed before it made a call, or it `finished` and
/// its `repeat_until` did not hold.
pub(super) fn of_skipped_step(finished: Option<Value>) -> Value {
    let mut result = finished.unwrap_or(json!({ "text": "", "output": null, "results": [] }));
    if !has_errors(&result) {
        result["errors"] = json!([{ "index": 0, "item": null, "error": "The step was skipped." }]);
    }
    result
}

fn finished(slot: &Slot) -> Option<Value> {
    match &slot.stage {
        _ if slot.item.is_left_out() || slot.is_skipped => None,
        Stage::Over { content, .. } if content.text.is_empty() && !slot.errors_below.is_empty() => {
            None
        }
        Stage::Over {
            outcome: CallOutcome::Worked,
            content,
            output,
        } => Some(match output {
            Some(output) if !json::is_too_deep(output) => {
                json!({ "text": content.text, "output": output })
            }
            _ => of_text(&content.text),
        }),
        _ => None,
    }
}

/// It names the finished items too, so that nobody does them again by hand.
pub(super) fn failure(slots: &[Slot]) -> String {
    let failures = slots.iter().filter_map(|it| Some((it, it.failure()?)));
    let failures = Vec::from_iter(failures);
    if let [(slot, why), ..] = failures[..]
        && slot.item.value.is_none()
    {
        return excerpt(why, 500);
    }
    let label = |slot: &Slot| format!("`{}`", slot.item.label().unwrap_or_default());
    let length = if failures.len() > 3 { 100 } else { 300 };
    let failed =
        (failures.iter()).map(|(slot, why)| format!("{} ({})", label(slot), excerpt(why, length)));
    let finished = slots.iter().filter(|it| finished(it).is_some()).map(label);
    format!(
        "{} of {} items: {}. Finished: {}",
        failures.len(),
        slots.len(),
        some_of(failed.collect()),
        some_of(finished.collect())
    )
}

/// What the step's child runs went past, if anything.
pub(super) fn errors_below(slots: &[Slot]) -> Option<String> {
    let of_slot = |slot: &Slot| {
        let errors = excerpt(&slot.errors_below.join("; "), 500);
        match slot.item.label() {
            Some(label) => format!("`{label}` ({errors})"),
            None => errors,
        }
    };
    let flawed = slots.iter().filter(|it| !it.errors_below.is_empty());
    let flawed = Vec::from_iter(flawed.map(of_slot));
    (!flawed.is_empty()).then(|| some_of(flawed))
}

/// In the words of its first child run that found nothing to do.
pub(super) fn why_skipped(slots: &[Slot]) -> Option<String> {
    slots.iter().find_map(|slot| match &slot.stage {
        Stage::Over { content, .. } if slot.is_skipped => Some(excerpt(&content.text, 500)),
        _ => None,
    })
}

fn some_of(mut names: Vec<String>) -> String {
    if let more @ 1.. = names.len().saturating_sub(NAMED_ITEMS) {
        names.truncate(NAMED_ITEMS);
        names.push(format!("and {more} more"));
    }
    match names.join(", ") {
        list if list.is_empty() => "none".to_owned(),
        list => list,
    }
}
