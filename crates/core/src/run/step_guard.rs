//! Keeps a workflow from taking a result that is broken or absent for an all-clear.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::step_probe::{emptied, with_further_item};
use super::step_reads::{Lack, Read, Uses, allows_for_blank, has};
use crate::template::{Condition, Joint, Role, Scope, Template};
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
        for read in &reads {
            self.require_result(condition, &read.step, &reads, scope)?;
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

    /// Fails if the step has not seen everything, and a condition holds for what it did not find, as
    /// `not steps.check.output.fraud` does. Reading `errors` or `skipped` allows for that.
    fn require_result(
        &self,
        condition: &Condition,
        step: &str,
        reads: &[Read],
        scope: &Scope,
    ) -> Result<(), String> {
        let (result, source, lack) = match (self.results.get(step), self.partial.get(step)) {
            (Some(result), _) if is_skipped(result) => (result, step, Lack::Skipped),
            (Some(result), _) if has_errors(result) => (result, step, Lack::Errors),
            (Some(result), Some(cause)) => (result, *cause, Lack::Errors),
            _ => return Ok(()),
        };
        if has(reads, source, lack.field()) || !reads_data(reads, step) {
            return Ok(());
        }
        let with = |result| with(scope, self.results, step, result);
        let (on_nothing, unread) = (with(emptied(result)), with(json!({})));
        let on_more = Vec::from_iter(with_further_item(result).into_iter().map(with));
        let holds_on_nothing = rests_on(condition, scope, &|term| {
            reads_data(&Read::all_in(&term.as_template()), step)
                && term.known(&unread) != Some(true)
                && (term.holds(&on_nothing) == Ok(true)
                    || on_more.iter().any(|it| term.holds(it) == Ok(false)))
        });
        // A child that went past errors may have left out the very field that is asked about.
        let lacks_field =
            has_errors(result) && result["output"].is_object() && condition.known(scope).is_none();
        match holds_on_nothing || lacks_field {
            true => Err(lack.of_condition(source)),
            false => Ok(()),
        }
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

    /// The step with errors, if `step` took what was left of its result, or a `default` for its
    /// `output`, without a word.
    pub fn source_of_part(&self, step: &Uses) -> Option<&'a str> {
        let mut reads = step.templates.iter().flatten();
        reads.find_map(|read| {
            let source = match self.results.get_key_value(&read.step)? {
                (name, result) if has_failed(result) => {
                    read.has_default_for_data().then_some(name)?
                }
                (name, result) if has_errors(result) => name,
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
        self.require_whole_input(step)
    }

    /// Fails if a step would hand a part of a list to a workflow, whose guards would take it for all.
    fn require_whole_input(&self, step: &Uses) -> Result<(), String> {
        let is_data = |read: &&Read| matches!(read.field.as_deref(), Some("output" | "results"));
        for read in step.input.iter().filter(is_data) {
            let source = match self.results.get(&read.step) {
                Some(result) if has_errors(result) && !has_failed(result) => Some(&*read.step),
                _ => self.partial.get(&*read.step).copied(),
            };
            if let Some(source) = source.filter(|it| !step.foresees(it, Lack::Errors)) {
                return Err(format!(
                    "its `input` lacks the items that failed in step `{source}`; to allow for that, hand over `steps.{source}.errors` too, or read it in a `when`"
                ));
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

fn reads_data(reads: &[Read], step: &str) -> bool {
    ["text", "output", "results"]
        .iter()
        .any(|field| has(reads, step, field))
}

/// Whether a condition that holds needs one of the terms that are `doubtful` to do so.
fn rests_on(condition: &Condition, scope: &Scope, doubtful: &dyn Fn(&Condition) -> bool) -> bool {
    let rests = |part: &Condition| rests_on(part, scope, doubtful);
    match condition.split() {
        Some((Joint::And, parts)) => parts.iter().any(rests),
        Some((Joint::Or, parts)) => (parts.iter())
            .filter(|part| part.holds(scope) == Ok(true))
            .all(rests),
        None => doubtful(condition),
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
