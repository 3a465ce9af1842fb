//! Keeps a workflow from taking a result that is broken or absent for an all-clear.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::step_reads::{Lack, Read, Uses, allows_for_blank, has};
use crate::template::{Condition, Role, Scope, Template};
use crate::text::excerpt;

type Results = Map<String, Value>;

pub(super) fn has_errors(result: &Value) -> bool {
    !result["errors"][0].is_null()
}

pub(super) fn is_skipped(result: &Value) -> bool {
    result["skipped"] == true
}

/// Whether it has errors, and nothing else.
pub(super) fn has_failed(result: &Value) -> bool {
    let output = &result["output"];
    has_errors(result) && result["text"] == "" && (output.is_null() || *output == json!([]))
}

/// For each step that has no result because another has errors, that other step.
pub(super) type Causes<'a> = BTreeMap<&'a str, &'a str>;

/// What a workflow's conditions go by.
pub(super) struct Evidence<'a> {
    pub results: &'a Results,
    pub causes: Causes<'a>,
    /// For each step that worked on only a part of another's items, the step whose others failed.
    pub partial: Causes<'a>,
}

impl<'a> Evidence<'a> {
    /// `scope` has the results.
    pub fn supports(&self, condition: &Condition, scope: &Scope) -> Result<bool, String> {
        let reads = Read::all_in(&condition.as_template());
        require_json(&reads, self.results)?;
        if !condition.holds(scope).map_err(|error| error.to_string())? {
            return Ok(false);
        }
        require_results(condition, &reads, scope, self.results)?;
        self.require_whole(condition, &reads, scope)?;
        for read in &reads {
            let cause = self.causes.get(&*read.step);
            let Some(cause) = cause.filter(|it| !has(&reads, it, Lack::Errors.field())) else {
                continue;
            };
            let had_it_run = with(scope, self.results, &read.step, json!({ "skipped": false }));
            if [scope, &had_it_run].map(|it| condition.known(it)) != [Some(true); 2] {
                return Err(Lack::Errors.of_condition(cause));
            }
        }
        Ok(true)
    }

    /// Fails on "none was found" from a step that did not see every item.
    fn require_whole(
        &self,
        condition: &Condition,
        reads: &[Read],
        scope: &Scope,
    ) -> Result<(), String> {
        for read in reads {
            let cause = self.partial.get(&*read.step);
            let Some(cause) = cause.filter(|it| !has(reads, it, Lack::Errors.field())) else {
                continue;
            };
            let with = |result| with(scope, self.results, &read.step, result);
            let holds_on =
                |none| condition.holds(&with(json!({ "text": "", "output": none }))) == Ok(true);
            let holds_anyway = || condition.known(&with(json!({}))) == Some(true);
            if [json!(null), json!(0), json!([])].into_iter().any(holds_on) && !holds_anyway() {
                return Err(Lack::Errors.of_condition(cause));
            }
        }
        Ok(())
    }

    /// Fails if a `for_each` sifts its items by a step with errors, as `| reject('in', blocked)` does.
    pub fn require_sifted(
        &self,
        list: &Template,
        when: &[Read],
        scope: &Scope,
    ) -> Result<(), String> {
        let count = |scope: &Scope| Some(list.render_value(scope).ok()?.as_array()?.len());
        let reads = Read::all_in(list);
        for Read { step, role, .. } in &reads {
            let is_foreseen = *role != Role::Value
                || [&reads, when]
                    .iter()
                    .any(|it| has(it, step, Lack::Errors.field()));
            if !is_foreseen && self.results.get(step).is_some_and(has_errors) {
                let without = count(&with(scope, self.results, step, no_items()));
                if count(scope).is_some_and(|all| all > 0 && without >= Some(all)) {
                    return Err(format!(
                        "`for_each` sifts its items by step `{step}`, which has errors; to allow for that, use a `when` that reads `steps.{step}.errors`"
                    ));
                }
            }
        }
        Ok(())
    }

    /// The step with errors, if `step` took what was left of its result without a word.
    pub fn source_of_part(&self, step: &Uses) -> Option<&'a str> {
        let mut reads = step.templates.iter().flatten();
        reads.find_map(|read| {
            let source = match self.results.get_key_value(&read.step)? {
                (name, result) if has_errors(result) && !has_failed(result) => name,
                _ => *self.partial.get(&*read.step)?,
            };
            (!step.foresees(source, Lack::Errors)).then_some(source)
        })
    }

    /// Fails if a step would take a blank for an answer, as `0 if steps.check.output.fraud else 100`
    /// does, or would hand one to a workflow, whose guards cannot tell why it is blank.
    pub fn require_sources(&self, step: &Uses) -> Result<(), String> {
        for reads in &step.templates {
            let lacking = |read: &Read| self.lack_in(read, step.runs_workflow);
            for read in reads {
                if let Some((source, lack)) = lacking(read)
                    && !step.foresees(&source, lack)
                    && !allows_for_blank(read, reads, |it| lacking(it).is_some())
                {
                    return Err(lack.of_template(&source));
                }
            }
        }
        Ok(())
    }

    /// The step that is to blame if `read` finds a blank.
    fn lack_in(&self, read: &Read, is_handed_on: bool) -> Option<(String, Lack)> {
        let Some(result) = self.results.get(&read.step) else {
            let cause = self.causes.get(&*read.step)?;
            return Some(((*cause).to_owned(), Lack::Errors));
        };
        // Beside other work, the blank text of a skipped step says what happened: nothing.
        let is_data = read.field.as_deref() != Some("text") && (is_handed_on || !read.is_whole);
        match result {
            _ if has_failed(result) => Some((read.step.clone(), Lack::Errors)),
            _ if is_skipped(result) && is_data => Some((read.step.clone(), Lack::Skipped)),
            _ => None,
        }
    }
}

/// `scope`, had `step` come to `result`.
fn with(scope: &Scope, results: &Results, step: &str, result: Value) -> Scope {
    let mut results = results.clone();
    results.insert(step.to_owned(), result);
    scope.clone().with("steps", &results)
}

fn no_items() -> Value {
    json!({ "text": "", "output": [], "results": [] })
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
            Some(_) => no_items(),
            None if result["output"].is_array() => no_items(),
            None if result["text"] == "" => json!({ "text": "", "output": null }),
            // A child went past errors, and still gave all that is asked about.
            None if condition.known(scope).is_some() => continue,
            None => return Err(lack.of_condition(step)),
        };
        let with = |result| with(scope, results, step, result);
        let holds_anyway = || condition.known(&with(json!({}))) == Some(true);
        if condition.holds(&with(empty)) == Ok(true) && !holds_anyway() {
            return Err(lack.of_condition(step));
        }
    }
    Ok(())
}
