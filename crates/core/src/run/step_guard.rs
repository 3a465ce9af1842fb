//! Keeps a workflow from taking a result that is broken or absent for an all-clear.

use serde_json::{Map, Value, json};

use crate::template::{Condition, Reference, Scope, Template};
use crate::text::excerpt;

type Results = Map<String, Value>;

/// A use of `steps.STEP.FIELD`.
pub(super) struct Read {
    step: String,
    field: String,
    /// It goes no deeper.
    pub is_whole: bool,
}

impl Read {
    pub fn all_in(template: &Template) -> Vec<Self> {
        let read = |used: Reference| {
            Some(Self {
                step: used.path.get(1)?.clone(),
                field: used.path.get(2)?.clone(),
                is_whole: used.path.len() == 3,
            })
        };
        let references = template.references(&["steps"]).into_iter();
        references.filter_map(read).collect()
    }
}

fn has(reads: &[Read], step: &str, field: &str) -> bool {
    reads.iter().any(|it| it.step == step && it.field == field)
}

/// `results` are those in `scope`.
pub(super) fn holds(
    condition: &Condition,
    scope: &Scope,
    results: &Results,
) -> Result<bool, String> {
    let reads = Read::all_in(&condition.as_template());
    require_json(&reads, results)?;
    let holds = condition.holds(scope).map_err(|error| error.to_string())?;
    if holds {
        require_evidence(condition, &reads, scope, results)?;
    }
    Ok(holds)
}

/// Fails on reading the `output` of a result that is no JSON. Its fields would count as absent,
/// so that a warning or a traceback would pass for "no fraud" or "no items". Reading the
/// step's `text` too shows that this was foreseen.
pub(super) fn require_json(reads: &[Read], results: &Results) -> Result<(), String> {
    for (step, result) in results {
        let text = result["text"].as_str().unwrap_or_default().trim();
        let is_json = !result["output"].is_null() || ["", "null"].contains(&text);
        if !is_json && has(reads, step, "output") && !has(reads, step, "text") {
            let text = excerpt(text, 200);
            return Err(format!("the result of step `{step}` is not JSON: {text}"));
        }
    }
    Ok(())
}

/// Fails if a condition holds only for lack of a result, as `not steps.check.output.fraud` does when
/// the check has broken down. Reading the step's `errors` or `skipped` shows that this was foreseen.
fn require_evidence(
    condition: &Condition,
    reads: &[Read],
    scope: &Scope,
    results: &Results,
) -> Result<(), String> {
    for (step, result) in results {
        let (field, what) = match result {
            _ if result["skipped"] == true => ("skipped", "found nothing to do"),
            _ if !result["errors"][0].is_null() => ("errors", "has errors"),
            _ => continue,
        };
        let is_read = |field| has(reads, step, field);
        if is_read(field) || !["text", "output", "results"].into_iter().any(is_read) {
            continue;
        }
        let empty = match result.get("results") {
            Some(_) => json!({ "text": "", "output": [], "results": [] }),
            None if result["text"] == "" => json!({ "text": "", "output": null }),
            // A child gave a result, and went past errors on its way.
            None => continue,
        };
        let with = |result: Value| {
            let mut results = results.clone();
            results[step] = result;
            scope.clone().with("steps", &results)
        };
        let holds_anyway = || condition.known(&with(json!({}))) == Some(true);
        if condition.holds(&with(empty)) == Ok(true) && !holds_anyway() {
            return Err(format!(
                "it holds for lack of a result, as step `{step}` {what}; to allow for that, begin it with `steps.{step}.{field} or`"
            ));
        }
    }
    Ok(())
}
