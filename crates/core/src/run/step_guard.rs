//! Keeps a workflow from taking a result that is broken or absent for an all-clear.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use crate::template::{Condition, Reference, Role, Scope, Template};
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

/// Why a step's result is blank.
#[derive(Clone, Copy, PartialEq)]
enum Lack {
    Skipped,
    Errors,
}

impl Lack {
    /// A template that reads this field of the step allows for the blank.
    fn field(self) -> &'static str {
        match self {
            Self::Skipped => "skipped",
            Self::Errors => "errors",
        }
    }

    fn of_condition(self, step: &str) -> String {
        let what = match self {
            Self::Skipped => "found nothing to do",
            Self::Errors => "has errors",
        };
        let field = format!("steps.{step}.{}", self.field());
        format!(
            "it holds for lack of a result, as step `{step}` {what}; begin it with `not {field} and` to have it false then, or with `{field} or` to go on unchecked"
        )
    }

    fn of_template(self, step: &str) -> String {
        let what = match self {
            Self::Skipped => "found nothing to do",
            Self::Errors => "failed",
        };
        format!(
            "it needs the result of step `{step}`, which {what}; to allow for that, use a `default`, or a `when` that reads `steps.{step}.{}`",
            self.field()
        )
    }
}

/// A use of `steps.STEP.FIELD`, or of the bare `steps.STEP`.
pub(super) struct Read {
    pub step: String,
    field: Option<String>,
    /// It goes no deeper.
    pub is_whole: bool,
    role: Role,
}

impl Read {
    pub fn all_in(template: &Template) -> Vec<Self> {
        let read = |used: Reference| {
            Some(Self {
                step: used.path.get(1)?.clone(),
                field: used.path.get(2).cloned(),
                is_whole: used.path.len() <= 3,
                role: used.role,
            })
        };
        let references = template.references(&["steps"]).into_iter();
        references.filter_map(read).collect()
    }
}

fn has(reads: &[Read], step: &str, field: &str) -> bool {
    reads
        .iter()
        .any(|it| it.step == step && it.field.as_deref() == Some(field))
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
        for read in &reads {
            let cause = self.causes.get(&*read.step);
            let Some(cause) = cause.filter(|it| !has(&reads, it, Lack::Errors.field())) else {
                continue;
            };
            let mut results = self.results.clone();
            results.insert(read.step.clone(), json!({ "skipped": false }));
            let had_it_run = scope.clone().with("steps", &results);
            if [scope, &had_it_run].map(|it| condition.known(it)) != [Some(true); 2] {
                return Err(Lack::Errors.of_condition(cause));
            }
        }
        Ok(true)
    }

    /// Fails if a step would take a blank for an answer, as `0 if steps.check.output.fraud else 100`
    /// does, or would hand one to a workflow, whose guards cannot tell why it is blank.
    pub fn require_sources(&self, step: &Uses) -> Result<(), String> {
        let is_foreseen = |source: &str, lack: Lack| {
            let mut all = step.templates.iter().chain([&step.when]);
            all.any(|reads| has(reads, source, lack.field()))
        };
        for reads in &step.templates {
            let lacking = |read: &Read| self.lack_in(read, step.runs_workflow);
            for read in reads {
                if let Some((source, lack)) = lacking(read)
                    && !is_foreseen(&source, lack)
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

/// What one step reads of the others.
pub(super) struct Uses {
    pub when: Vec<Read>,
    pub templates: Vec<Vec<Read>>,
    pub runs_workflow: bool,
}

/// `all` are the reads of the template that `read` is in.
fn allows_for_blank(read: &Read, all: &[Read], is_blank: impl Fn(&Read) -> bool) -> bool {
    let of_step = || all.iter().filter(|it| it.step == read.step);
    let alternatives = Vec::from_iter(all.iter().filter(|it| it.role == Role::Alternative));
    match read.role {
        Role::Defaulted => true,
        Role::Alternative => alternatives.len() == 1 || !alternatives.into_iter().all(is_blank),
        // An `if` around the value itself asks only whether there is one.
        Role::Test => of_step().any(|it| it.role != Role::Test),
        Role::Value => of_step().any(|it| it.role == Role::Test),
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
            None => return Err(lack.of_condition(step)),
        };
        let with = |result: Value| {
            let mut results = results.clone();
            results[step] = result;
            scope.clone().with("steps", &results)
        };
        let holds_anyway = || condition.known(&with(json!({}))) == Some(true);
        if condition.holds(&with(empty)) == Ok(true) && !holds_anyway() {
            return Err(lack.of_condition(step));
        }
    }
    Ok(())
}
