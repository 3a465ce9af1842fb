//! One step of a workflow, and the calls that it stands for.

use anyhow::anyhow;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::item::label;
use super::step_guard::Evidence;
use super::step_reads::{Read, Uses};
use super::{Item, Obstacle};
use crate::model::{Media, ToolCall};
use crate::template::{Condition, Scope, Template, TemplateError};

pub const DELEGATE: &str = "delegate";
const MAX_ITEMS: usize = 1_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WorkflowStep {
    /// Later steps see its result as `steps.NAME.text` and `steps.NAME.output`.
    pub name: String,
    /// The task of a model call or an agent.
    pub prompt: Option<Template>,
    /// Makes the step a run of this agent. Without `agent`, `workflow` or `tool`, it is one model call.
    pub agent: Option<String>,
    /// Makes the step a run of this workflow.
    pub workflow: Option<String>,
    /// What that workflow's templates see as `input`. Every text in it is a template.
    pub input: Option<Value>,
    /// The names of the event's files that a model, agent or workflow gets, as templates. Default: all.
    pub files: Option<Vec<Template>>,
    /// Makes the step a call of this tool.
    pub tool: Option<String>,
    /// The tool's arguments. Every text in them is a template.
    pub arguments: Option<Value>,
    /// The model of a model call. Default: "default".
    pub model: Option<String>,
    /// The JSON Schema of a model call's result.
    pub output: Option<Value>,
    /// The step is left out unless this holds. If it names `item`, each item is judged apart.
    pub when: Option<Condition>,
    /// An expression that gives a list. The step is done for each `item`, and gives `steps.NAME.results`.
    pub for_each: Option<String>,
    /// How many items are worked on at once. Default: 8.
    #[schemars(range(min = 1, max = 64))]
    pub parallel: Option<usize>,
    /// What follows when the step or one of its items fails. Default: "fail".
    #[serde(default)]
    pub on_error: OnError,
    /// How often a tool call that is safe to repeat is tried again after a failure that may pass. Default: 6.
    pub retries: Option<u32>,
    /// The step is done again until this holds.
    pub repeat_until: Option<Condition>,
    /// An earlier step that each repeat goes back to. Default: this one.
    pub repeat_from: Option<String>,
    /// The run fails if `repeat_until` does not hold after this many rounds. Default: 3.
    #[schemars(range(min = 1))]
    pub rounds: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnError {
    /// The other items are finished, and then the run fails.
    #[default]
    Fail,
    /// The workflow goes on, and later steps see `steps.NAME.errors`.
    Continue,
}

impl WorkflowStep {
    /// What `steps.NAME` can have.
    pub const FIELDS: &[&str] = &["text", "output", "results", "errors", "skipped"];

    pub fn retries(&self) -> u32 {
        self.retries.unwrap_or(6)
    }

    /// The agent or workflow of its child runs.
    pub fn callee(&self) -> Option<&String> {
        self.agent.as_ref().or(self.workflow.as_ref())
    }

    /// Its `when`, if that is about the whole step.
    pub(super) fn when_of_step(&self) -> Option<&Condition> {
        self.when.as_ref().filter(|_| self.when_of_item().is_none())
    }

    fn when_of_item(&self) -> Option<&Condition> {
        let names_item = |when: &&Condition| {
            (when.paths().iter()).any(|path| path.split('.').next() == Some("item"))
        };
        self.for_each
            .as_ref()
            .and(self.when.as_ref().filter(names_item))
    }

    /// What it reads of steps to make its calls. Templates fail by themselves on a missing field, so
    /// of theirs only whole results count.
    pub(super) fn reads_for_calls(&self) -> Vec<Read> {
        let when = self.when_of_item().map(Condition::as_template);
        let of_items = self.list_template().into_iter().chain(when);
        let mut all = Vec::from_iter(self.templates().iter().flat_map(Read::all_in));
        all.retain(|it| it.is_whole);
        all.extend(of_items.flat_map(|it| Read::all_in(&it)));
        all
    }

    pub fn list_template(&self) -> Option<Template> {
        let expression = self.for_each.as_ref()?;
        Some(Template(format!("{{{{ {expression} }}}}")))
    }

    /// Whether it works on that step's result.
    pub(super) fn reads(&self, step: &str) -> bool {
        let templates = self.templates();
        let mut references = templates.iter().flat_map(|it| it.references(&["steps"]));
        references.any(|it| matches!(&it.path[..], [_, name, ..] if name == step))
    }

    /// Whether it needs the result of one of the `skipped` steps, and works on no step that `has_result`.
    pub(super) fn lacks_work(
        &self,
        skipped: &[&String],
        has_result: impl Fn(&str) -> bool,
    ) -> bool {
        let when = self.when.as_ref().map(Condition::as_template);
        let tests = when.iter().flat_map(|it| it.references(&["steps"]));
        let templates = self.templates();
        let uses = templates.iter().flat_map(|it| it.references(&["steps"]));
        let mut needs_one = false;
        for (used, is_test) in tests.map(|it| (it, true)).chain(uses.map(|it| (it, false))) {
            match &used.path[..] {
                [_, _, field, ..] if field == "skipped" => return false,
                [_, name, ..] if skipped.contains(&name) => {
                    needs_one |= !used.is_optional;
                }
                [_, name, ..] if is_test || !has_result(name) => {}
                _ => return false,
            }
        }
        needs_one
    }

    pub(super) fn uses(&self) -> Uses {
        let when = self.when.as_ref().map(Condition::as_template);
        Uses {
            when: when.as_ref().map_or_else(Vec::new, Read::all_in),
            templates: self.templates().iter().map(Read::all_in).collect(),
            input: (self.input.iter().flat_map(Template::all_in))
                .flat_map(|it| Read::all_in(&it))
                .collect(),
            runs_workflow: self.workflow.is_some(),
        }
    }

    /// The steps that it or its `when` reads.
    pub(super) fn sources(&self) -> Vec<String> {
        let Uses {
            when, templates, ..
        } = self.uses();
        let reads = templates.into_iter().flatten().chain(when);
        reads.map(|it| it.step).collect()
    }

    fn templates(&self) -> Vec<Template> {
        let mut templates =
            Vec::from_iter(self.prompt.clone().into_iter().chain(self.list_template()));
        templates.extend(self.files.iter().flatten().cloned());
        templates.extend((self.arguments.iter().chain(&self.input)).flat_map(Template::all_in));
        templates
    }

    /// `files` are those that came with the run's event.
    pub(super) fn calls(
        &self,
        scope: &Scope,
        evidence: &Evidence,
        files: &[Media],
    ) -> anyhow::Result<Vec<(ToolCall, Item)>> {
        match self.list(scope) {
            Ok(Some(list)) => {
                let call = |(index, value): (usize, Value)| {
                    let made = self.call_for_item(&value, scope, evidence, files);
                    self.or_broken(index, Some(value), made)
                };
                Ok(list.into_iter().enumerate().map(call).collect())
            }
            other => match other.and_then(|_| self.call(None, scope, files)) {
                Err(error) if self.on_error == OnError::Fail => Err(error),
                made => Ok(vec![self.or_broken(0, None, made)]),
            },
        }
    }

    fn list(&self, scope: &Scope) -> anyhow::Result<Option<Vec<Value>>> {
        let Some(list) = self.list_template() else {
            return Ok(None);
        };
        let Value::Array(items) = list.render_value(scope)? else {
            anyhow::bail!("`for_each` did not give a list; `| list` makes one of a single text");
        };
        anyhow::ensure!(
            items.len() <= MAX_ITEMS,
            "`for_each` gave {} items, and the limit is {MAX_ITEMS}",
            items.len()
        );
        Ok(Some(items))
    }

    fn or_broken(
        &self,
        index: usize,
        value: Option<Value>,
        made: anyhow::Result<(Value, Item)>,
    ) -> (ToolCall, Item) {
        let (arguments, item) =
            made.unwrap_or_else(|why| held_back(Obstacle::Broken(why.to_string())));
        let call = ToolCall {
            id: format!("{}-{index}", self.name),
            name: self.tool.as_deref().unwrap_or(DELEGATE).to_owned(),
            arguments,
            fault: None,
        };
        (call, Item { value, ..item })
    }

    fn call_for_item(
        &self,
        value: &Value,
        scope: &Scope,
        evidence: &Evidence,
        files: &[Media],
    ) -> anyhow::Result<(Value, Item)> {
        let scope = scope.clone().with("item", value);
        if let Some(when) = self.when_of_item() {
            if !evidence
                .supports(when, &scope)
                .map_err(|why| anyhow!("when: {why}"))?
            {
                return Ok(held_back(Obstacle::LeftOut));
            }
            // A null is what `results` has for an item that failed.
            anyhow::ensure!(
                !value.is_null() || when.known(&scope).is_some(),
                "when: it holds only because the item is null; begin it with `item and`"
            );
        }
        self.call(Some(value), &scope, files)
    }

    /// The arguments of its call, and what goes with them.
    fn call(
        &self,
        value: Option<&Value>,
        scope: &Scope,
        files: &[Media],
    ) -> anyhow::Result<(Value, Item)> {
        let render =
            |given: &Option<Value>| given.as_ref().map(|it| render_all(it, scope)).transpose();
        let item = Item {
            input: render(&self.input)?,
            files: (self.files.as_ref())
                .map(|names| choose(names, scope, files))
                .transpose()?,
            ..Item::default()
        };
        let arguments = match (&self.tool, &self.prompt) {
            (Some(_), _) => render(&self.arguments)?.unwrap_or_else(|| json!({})),
            (None, Some(prompt)) => {
                json!({ "agent": self.callee(), "task": prompt.render(scope)? })
            }
            // A workflow reads its `input`, and its task is only its title.
            (None, None) => {
                let title = value.map_or_else(|| self.name.clone(), label);
                json!({ "agent": self.callee(), "task": title })
            }
        };
        Ok((arguments, item))
    }
}

fn held_back(obstacle: Obstacle) -> (Value, Item) {
    let item = Item {
        obstacle: Some(obstacle),
        ..Item::default()
    };
    (json!({}), item)
}

/// Each template gives a name or a list of names.
fn choose(templates: &[Template], scope: &Scope, files: &[Media]) -> anyhow::Result<Vec<String>> {
    let mut chosen = Vec::new();
    for template in templates {
        let names = match template.render_value(scope)? {
            Value::Array(names) => names,
            name => vec![name],
        };
        for name in names {
            let file = files.iter().find(|file| name == *file.name);
            let file = file.ok_or_else(|| anyhow!("files: the run has no file {name}"))?;
            chosen.push(file.name.clone());
        }
    }
    Ok(chosen)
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
    Template::render_all(value, &|template| render_argument(template, scope))
}
