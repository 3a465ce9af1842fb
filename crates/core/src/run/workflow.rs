//! Fixed steps in place of a model's choices. Each step becomes a batch of calls.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Action, Batch, Ending, Omission, Part, Record, Stage};
use crate::event::{Event, Outcome};
use crate::json;
use crate::model::ToolCall;
use crate::template::{Condition, Scope, Template, TemplateError};
use crate::text::excerpt;

pub const DELEGATE: &str = "delegate";
const MAX_ITEMS: usize = 1_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Step {
    /// Later steps see its result as `steps.NAME.text` and `steps.NAME.output`.
    pub name: String,
    /// The task of a model call or an agent.
    pub prompt: Option<Template>,
    /// Makes the step a run of this agent. Without `agent` or `tool`, it is one model call.
    pub agent: Option<String>,
    /// Makes the step a call of this tool.
    pub tool: Option<String>,
    /// The tool's arguments. Every text in them is a template.
    pub arguments: Option<Value>,
    /// The model of a model call. Default: "default".
    pub model: Option<String>,
    /// The JSON Schema of a model call's result.
    pub output: Option<Value>,
    /// The step is left out unless this holds.
    pub when: Option<Condition>,
    /// An expression that gives a list. The step is done for each `item`, and gives `steps.NAME.results`.
    pub for_each: Option<String>,
    /// How many items are worked on at once. Default: 8.
    #[schemars(range(min = 1, max = 64))]
    pub parallel: Option<usize>,
    /// The step is done again until this holds.
    pub repeat_until: Option<Condition>,
    /// An earlier step that each repeat goes back to. Default: this one.
    pub repeat_from: Option<String>,
    /// The run fails if `repeat_until` does not hold after this many rounds. Default: 3.
    #[schemars(range(min = 1))]
    pub rounds: Option<u32>,
}

impl Step {
    pub fn list_template(&self) -> Option<Template> {
        let expression = self.for_each.as_ref()?;
        Some(Template(format!("{{{{ {expression} }}}}")))
    }

    /// Whether it works on that step's result.
    fn reads(&self, step: &str) -> bool {
        let mut templates =
            Vec::from_iter(self.prompt.clone().into_iter().chain(self.list_template()));
        self.arguments
            .iter()
            .for_each(|given| collect_templates(given, &mut templates));
        let mut references = templates.iter().flat_map(Template::references);
        references
            .any(|it| matches!(&it.path[..], [root, name, ..] if root == "steps" && name == step))
    }

    fn calls(&self, scope: &Scope) -> anyhow::Result<Vec<ToolCall>> {
        let Some(list) = self.list_template() else {
            return Ok(vec![self.call(0, scope)?]);
        };
        let Value::Array(items) = list.render_value(scope)? else {
            anyhow::bail!("`for_each` did not give a list");
        };
        anyhow::ensure!(
            items.len() <= MAX_ITEMS,
            "`for_each` gave {} items, and the limit is {MAX_ITEMS}",
            items.len()
        );
        let call = |(index, item)| Ok(self.call(index, &scope.clone().with("item", item))?);
        items.iter().enumerate().map(call).collect()
    }

    fn call(&self, index: usize, scope: &Scope) -> Result<ToolCall, TemplateError> {
        let (name, arguments) = match (&self.tool, &self.prompt) {
            (Some(tool), _) => {
                let arguments = self
                    .arguments
                    .as_ref()
                    .map(|given| render_all(given, scope));
                (
                    tool.as_str(),
                    arguments.transpose()?.unwrap_or_else(|| json!({})),
                )
            }
            (None, prompt) => {
                let task = prompt.as_ref().map(|prompt| prompt.render(scope));
                (
                    DELEGATE,
                    json!({ "agent": self.agent, "task": task.transpose()? }),
                )
            }
        };
        Ok(ToolCall {
            id: format!("{}-{index}", self.name),
            name: name.to_owned(),
            arguments,
            fault: None,
        })
    }
}

fn collect_templates(value: &Value, found: &mut Vec<Template>) {
    match value {
        Value::String(text) => found.push(Template(text.clone())),
        Value::Array(items) => items.iter().for_each(|item| collect_templates(item, found)),
        Value::Object(fields) => fields
            .values()
            .for_each(|field| collect_templates(field, found)),
        _ => {}
    }
}

/// A name such as `orders/{{ id }}` would name something else if a part of it were blank.
fn render_argument(template: &Template, scope: &Scope) -> Result<Value, TemplateError> {
    let outline = template.outline();
    let is_name =
        !outline.contains(char::is_whitespace) && outline.contains(|c| c != Template::HOLE);
    match is_name.then(|| template.first_gap(scope)).flatten() {
        Some(gap) => Err(gap.error),
        None => template.render_value(scope),
    }
}

fn render_all(value: &Value, scope: &Scope) -> Result<Value, TemplateError> {
    match value {
        Value::String(text) => render_argument(&Template(text.clone()), scope),
        Value::Array(items) => items.iter().map(|item| render_all(item, scope)).collect(),
        Value::Object(fields) => {
            let field = |(key, value): (&String, _)| Ok((key.clone(), render_all(value, scope)?));
            fields
                .iter()
                .map(field)
                .collect::<Result<_, _>>()
                .map(Value::Object)
        }
        other => Ok(other.clone()),
    }
}

/// How far a workflow has got.
#[derive(Clone, Debug, Default)]
pub(super) struct WorkflowProgress {
    /// The step that was begun last.
    pub step: Option<usize>,
    pub rounds: BTreeMap<usize, u32>,
    results: Map<String, Value>,
}

impl WorkflowProgress {
    pub fn begin(&mut self, step: usize) {
        self.step = Some(step);
        *self.rounds.entry(step).or_default() += 1;
    }

    pub fn complete(&mut self, steps: &[Step], batch: Batch) {
        let Some(step) = self.step.and_then(|index| steps.get(index)) else {
            return;
        };
        let results = batch.slots.into_iter().filter_map(|slot| match slot.stage {
            Stage::Over {
                content, output, ..
            } => {
                let parsed = || json::parse(&content.text).ok();
                let output = output
                    .or_else(parsed)
                    .filter(|value| !json::is_too_deep(value));
                Some(json!({ "text": content.text, "output": output }))
            }
            _ => None,
        });
        let mut results: Vec<Value> = results.collect();
        let result = if step.for_each.is_some() {
            let texts: Vec<_> = results
                .iter()
                .filter_map(|one| one["text"].as_str())
                .collect();
            let outputs: Vec<_> = results.iter().map(|one| &one["output"]).collect();
            json!({ "text": texts.join("\n\n"), "output": outputs, "results": results })
        } else {
            results.pop().unwrap_or_default()
        };
        if self.results.insert(step.name.clone(), result).is_some() {
            self.drop_outdated(steps, step);
        }
    }

    /// A step that this round leaves out must not keep what it made of the last round's results.
    fn drop_outdated(&mut self, steps: &[Step], redone: &Step) {
        let mut changed = vec![&redone.name];
        let later = steps
            .iter()
            .skip_while(|step| step.name != redone.name)
            .skip(1);
        for step in later.filter(|step| step.when.is_some()) {
            if changed.iter().any(|name| step.reads(name)) {
                self.results.remove(&step.name);
                changed.push(&step.name);
            }
        }
    }

    pub fn failure(&self, steps: &[Step], why: &str) -> Action {
        let step = self.step.and_then(|index| steps.get(index));
        failed(step.map_or("", |step| &step.name), &excerpt(why, 500))
    }

    pub fn next(&self, steps: &[Step], event: &Event) -> Action {
        let scope = self.scope(event);
        let from = match self.resume_at(steps, &scope) {
            Ok(from) => from,
            Err(why) => return self.failure(steps, &why),
        };
        for (index, step) in steps.iter().enumerate().skip(from) {
            let calls = match step.when.as_ref().map(|when| when.holds(&scope)) {
                Some(Ok(false)) => continue,
                Some(Err(error)) => return failed(&step.name, &format!("when: {error}")),
                Some(Ok(true)) | None => step.calls(&scope),
            };
            return match calls {
                Ok(calls) => Action::Record(Record::Stepped {
                    step: index,
                    name: step.name.clone(),
                    calls,
                }),
                Err(error) => failed(&step.name, &error.to_string()),
            };
        }
        Action::End(self.ending(steps))
    }

    /// Those between the last step and `next`, or the end.
    pub fn left_out(&self, steps: &[Step], event: &Event, next: Option<usize>) -> Vec<Omission> {
        if steps.iter().all(|step| step.when.is_none()) {
            return Vec::new();
        }
        let from = self.resume_at(steps, &self.scope(event));
        let passed = steps.iter().take(next.unwrap_or(steps.len()));
        let omission = |step: &Step| Omission::new(Part::Step, &step.name, "its `when` is false");
        passed
            .skip(from.unwrap_or(usize::MAX))
            .map(omission)
            .collect()
    }

    fn scope(&self, event: &Event) -> Scope {
        Scope::default()
            .with("event", event)
            .with("steps", &self.results)
    }

    fn resume_at(&self, steps: &[Step], scope: &Scope) -> Result<usize, String> {
        let Some((index, step)) = self.step.and_then(|index| Some((index, steps.get(index)?)))
        else {
            return Ok(0);
        };
        let until = step.repeat_until.as_ref().map(|until| until.holds(scope));
        if until
            .transpose()
            .map_err(|error| format!("repeat_until: {error}"))?
            != Some(false)
        {
            return Ok(index + 1);
        }
        let rounds = step.rounds.unwrap_or(3);
        if self.rounds.get(&index).is_some_and(|done| *done >= rounds) {
            return Err(format!(
                "`repeat_until` does not hold after {rounds} rounds"
            ));
        }
        let earlier = steps
            .iter()
            .position(|other| Some(&other.name) == step.repeat_from.as_ref());
        Ok(earlier.unwrap_or(index))
    }

    /// The result is that of the last step; a loop's is that of the step that it goes back to.
    fn ending(&self, steps: &[Step]) -> Ending {
        let last = self.step.and_then(|index| steps.get(index));
        let name = last.map(|step| step.repeat_from.as_ref().unwrap_or(&step.name));
        match name.and_then(|name| self.results.get(name)) {
            None => Ending::new(Outcome::Skipped, "no step applied"),
            Some(result) => {
                let text = result["text"]
                    .as_str()
                    .filter(|text| !text.trim().is_empty());
                Ending {
                    output: Some(result["output"].clone()).filter(|output| !output.is_null()),
                    ..Ending::new(Outcome::Done, "every step is done")
                        .with_text(text.unwrap_or("Done."))
                }
            }
        }
    }
}

fn failed(step: &str, why: &str) -> Action {
    Action::End(Ending::failed(format!("step `{step}` failed: {why}")))
}
