//! Finds templates and conditions that read a field which a result cannot have.

use std::collections::{BTreeSet, HashSet};

use nightdesk_core::problems::{Problems, misspelt, suggestion};
use nightdesk_core::run::WorkflowStep;
use serde_json::Value;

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

pub(super) fn check_step_fields(paths: &HashSet<String>, problems: &mut Problems) {
    for path in BTreeSet::from_iter(paths) {
        if let ["steps", _, field, ..] = Vec::from_iter(path.split('.'))[..] {
            problems.require_known("field of a step", field, WorkflowStep::FIELDS);
        }
    }
}

/// For the `when` of a delivery, which would never hold.
pub(super) fn check_has_output(
    paths: &HashSet<String>,
    agent: &AgentConfig,
    problems: &mut Problems,
) {
    let read = paths
        .iter()
        .filter(|it| it.starts_with("run.output."))
        .min();
    if let Some(path) = read.filter(|_| agent.steps.is_empty() && agent.output.is_none()) {
        problems.error(format!(
            "`{path}` is never there, as the agent has no `output` schema"
        ));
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
