//! Keeps a workflow from taking a result that is broken or absent for an all-clear.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::template::{Condition, Reference, Scope, Template};
use crate::text::excerpt;

type Results = Map<String, Value>;

pub(super) fn has_errors(result: &Value) -> bool {
    !result["errors"][0].is_null()
}

pub(super) fn is_skipped(result: &Value) -> bool {
    result["skipped"] == true
}

/// Why a step's result is blank.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lack {
    Skipped,
    Errors,
}

impl Lack {
    /// A template that reads this field of the step allows for the blank.
    pub fn field(self) -> &'static str {
        match self {
            Self::Skipped => "skipped",
            Self::Errors => "errors",
        }
    }

    fn refusal(self, step: &str) -> String {
        let what = match self {
            Self::Skipped => "found nothing to do",
            Self::Errors => "has errors",
        };
        format!(
            "it holds for lack of a result, as step `{step}` {what}; to allow for that, begin it with `steps.{step}.{} or`",
            self.field()
        )
    }
}

/// A use of `steps.STEP.FIELD`.
pub(super) struct Read {
    pub step: String,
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

/// For each step that has no result because another has errors, that other step.
pub(super) type Causes<'a> = BTreeMap<&'a str, &'a str>;

/// What a workflow's conditions go by.
pub(super) struct Evidence<'a> {
    pub results: &'a Results,
    pub causes: Causes<'a>,
}

impl Evidence<'_> {
    /// `scope` has the results.
    pub fn supports(&self, condition: &Condition, scope: &Scope) -> Result<bool, String> {
        let reads = Read::all_in(&condition.as_template());
        require_json(&reads, self.results)?;
        if !condition.holds(scope).map_err(|error| error.to_string())? {
            return Ok(false);
        }
        require_results(condition, &reads, scope, self.results)?;
        let mut causes = reads.iter().filter_map(|it| self.causes.get(&*it.step));
        match causes.find(|cause| !has(&reads, cause, Lack::Errors.field())) {
            Some(cause) if condition.known(scope).is_none() => Err(Lack::Errors.refusal(cause)),
            _ => Ok(true),
        }
    }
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
fn require_results(
    condition: &Condition,
    reads: &[Read],
    scope: &Scope,
    results: &Results,
) -> Result<(), String> {
    for (step, result) in results {
        let lack = match result {
            _ if is_skipped(result) => Lack::Skipped,
            _ if has_errors(result) => Lack::Errors,
            _ => continue,
        };
        let is_read = |field| has(reads, step, field);
        if is_read(lack.field()) || !["text", "output", "results"].into_iter().any(is_read) {
            continue;
        }
        let empty = match result.get("results") {
            Some(_) => json!({ "text": "", "output": [], "results": [] }),
            None if result["text"] == "" => json!({ "text": "", "output": null }),
            // A child went past errors, and still gave all that is asked about.
            None if condition.known(scope).is_some() => continue,
            None => return Err(lack.refusal(step)),
        };
        let with = |result: Value| {
            let mut results = results.clone();
            results[step] = result;
            scope.clone().with("steps", &results)
        };
        let holds_anyway = || condition.known(&with(json!({}))) == Some(true);
        if condition.holds(&with(empty)) == Ok(true) && !holds_anyway() {
            return Err(lack.refusal(step));
        }
    }
    Ok(())
}
