//! Finds templates and conditions that read a field which a result cannot have.

use std::collections::{BTreeSet, HashSet};

use nightdesk_core::event::Outcome;
use nightdesk_core::problems::{Problems, suggestion};
use nightdesk_core::run::WorkflowStep;
use nightdesk_core::schema::lacked;
use nightdesk_core::template::{Condition, Scope};
use serde_json::{Value, json};

use super::{AgentConfig, Config};

impl Config {
    /// The schema of an agent's or a workflow's result, if it always has that one.
    pub fn output_of<'a>(&'a self, agent: &'a AgentConfig) -> Option<&'a Value> {
        match agent.steps.is_empty() {
            true => agent.output.as_ref(),
            false => self.output_of_step(sole_last_step(agent)?),
        }
    }

    pub(super) fn output_of_step<'a>(&'a self, mut step: &'a WorkflowStep) -> Option<&'a Value> {
        // The count ends a circle of workflows, which is reported elsewhere.
        for _ in 0..=self.workflows.len() {
            let callee = step.callee().and_then(|name| self.agents.get(name));
            match callee {
                _ if step.for_each.is_some() => return None,
                Some(workflow) if !workflow.steps.is_empty() => step = sole_last_step(workflow)?,
                _ => return step.output.as_ref().or_else(|| callee?.output.as_ref()),
            }
        }
        None
    }
}

/// The step whose result is always the workflow's.
fn sole_last_step(workflow: &AgentConfig) -> Option<&WorkflowStep> {
    (workflow.steps.last()).filter(|last| last.when.is_none() && last.repeat_from.is_none())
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
            (["text", field, ..], _) if field.parse::<usize>().is_err() => {
                format!("a text has no fields; write `steps.{name}.output.{field}`")
            }
            (["results", ..], None) => format!("the step `{name}` has no `for_each`"),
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
                    && sole_last_step(agent).is_some()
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
