//! Finds templates and conditions that read a field which a result cannot have.

use std::collections::{BTreeSet, HashSet};

use nightdesk_core::event::Outcome;
use nightdesk_core::problems::{Problems, misspelt, suggestion};
use nightdesk_core::run::WorkflowStep;
use nightdesk_core::template::{Condition, Scope};
use serde_json::{Value, json};

use super::{AgentConfig, Config};

impl Config {
    /// The schema of an agent's or a workflow's result, if it always has that one.
    pub fn output_of<'a>(&'a self, agent: &'a AgentConfig) -> Option<&'a Value> {
        match agent.steps.last() {
            None => agent.output.as_ref(),
            Some(last) if last.when.is_none() && last.repeat_from.is_none() => {
                self.output_of_step(last)
            }
            Some(_) => None,
        }
    }

    pub(super) fn output_of_step<'a>(&'a self, step: &'a WorkflowStep) -> Option<&'a Value> {
        let of_agent = || self.agents.get(step.callee()?)?.output.as_ref();
        step.output
            .as_ref()
            .or_else(of_agent)
            .filter(|_| step.for_each.is_none())
    }
}

/// `output` is the variable that holds the result, such as `run.output`.
pub(super) fn check_fields(
    paths: &HashSet<String>,
    output: &str,
    schema: Option<&Value>,
    problems: &mut Problems,
) {
    for path in BTreeSet::from_iter(paths) {
        let fields = path
            .strip_prefix(output)
            .and_then(|rest| rest.strip_prefix('.'));
        if let Some((field, known)) = fields
            .zip(schema)
            .and_then(|(fields, schema)| lacked(fields, schema))
        {
            problems.error(format!(
                "`{path}` is never there, as the `output` schema has no field `{field}`; {}",
                suggestion(field, &known)
            ));
        }
    }
}

/// For the `when` of an `ask` entry, which would always ask.
pub(super) fn check_arguments(
    paths: &HashSet<String>,
    parameters: &Value,
    problems: &mut Problems,
) {
    for path in BTreeSet::from_iter(paths) {
        if let Some((name, known)) =
            (path.strip_prefix("args.")).and_then(|it| lacked(it, parameters))
        {
            let hint = suggestion(name, &known);
            problems.error(format!(
                "`{path}` is never there, as the tool has no argument `{name}`; {hint}"
            ));
        }
    }
}

/// `has_run` tells whether the step at an index can have a result by the time that `paths` are read.
pub(super) fn check_step_fields(
    paths: &HashSet<String>,
    steps: &[WorkflowStep],
    has_run: impl Fn(usize) -> bool,
    problems: &mut Problems,
) {
    for path in BTreeSet::from_iter(paths) {
        let ["steps", name, ref fields @ ..] = Vec::from_iter(path.split('.'))[..] else {
            continue;
        };
        if let Some(field) = fields.first() {
            problems.require_known("field of a step", field, WorkflowStep::FIELDS);
        }
        let Some(index) = steps.iter().position(|step| step.name == name) else {
            continue;
        };
        let why = match (fields, &steps[index].for_each) {
            _ if !has_run(index) => format!("the step `{name}` has not run by then"),
            (["output" | "results", field, ..], Some(_)) if field.parse::<usize>().is_err() => {
                format!(
                    "`for_each` makes a list; write `steps.{name}.output | selectattr('{field}') | list` for the items that have it"
                )
            }
            _ => continue,
        };
        problems.error(format!("`{path}` is never there, as {why}"));
    }
}

/// For the `when` of a delivery, which would never hold.
pub(super) fn check_has_output(
    paths: &HashSet<String>,
    agent: &AgentConfig,
    config: &Config,
    problems: &mut Problems,
) {
    for path in BTreeSet::from_iter(paths) {
        let ["run", "output", field, ..] = Vec::from_iter(path.split('.'))[..] else {
            continue;
        };
        let has_field = |step: &&WorkflowStep| {
            (config.output_of_step(step)).is_some_and(|it| !it["properties"][field].is_null())
        };
        let why = match agent.steps.split_last() {
            None if agent.output.is_none() => "the agent has no `output` schema".to_owned(),
            Some((last, earlier))
                if last.prompt.is_some()
                    && last.when.is_none()
                    && last.repeat_from.is_none()
                    && config.output_of_step(last).is_none()
                    && let Some(meant) = earlier.iter().find(has_field) =>
            {
                format!(
                    "the workflow's result is that of `{}`, and not of `{}`",
                    last.name, meant.name
                )
            }
            _ => continue,
        };
        return problems.error(format!("`{path}` is never there, as {why}"));
    }
}

/// Only a run that is done has a result to deliver.
pub(super) fn check_status(when: &Condition, problems: &mut Problems) {
    let done = Scope::default().with("run", &json!({ "status": Outcome::Done }));
    if when.paths().contains("run.status") && when.known(&done) == Some(false) {
        problems.error(
            "it never holds, as only a run that is `done` delivers; a failure goes to `alerts` in [daemon], and to the `failure_notice`",
        );
    }
}

/// The first of the dotted `fields` that the schema rules out or spells otherwise, and those that it
/// has in that place.
fn lacked<'a>(fields: &'a str, mut schema: &'a Value) -> Option<(&'a str, Vec<&'a String>)> {
    for field in fields.split('.') {
        let properties = schema["properties"].as_object()?;
        let is_closed =
            schema["additionalProperties"] == false && schema["patternProperties"].is_null();
        match properties.get(field) {
            Some(inner) => schema = inner,
            None => {
                let is_slip = misspelt(field, properties.keys().map(String::as_str)).is_some();
                return (is_closed || is_slip).then(|| (field, properties.keys().collect()));
            }
        }
    }
    None
}
