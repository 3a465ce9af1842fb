//! One step of a workflow, and the calls that it stands for.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::model::ToolCall;
use crate::template::{Condition, Scope, Template, TemplateError};

pub const DELEGATE: &str = "delegate";
const MAX_ITEMS: usize = 1_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct WorkflowStep {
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

impl WorkflowStep {
    pub fn list_template(&self) -> Option<Template> {
        let expression = self.for_each.as_ref()?;
        Some(Template(format!("{{{{ {expression} }}}}")))
    }

    /// Whether it works on that step's result.
    pub(super) fn reads(&self, step: &str) -> bool {
        let mut templates =
            Vec::from_iter(self.prompt.clone().into_iter().chain(self.list_template()));
        self.arguments
            .iter()
            .for_each(|given| collect_templates(given, &mut templates));
        let mut references = templates.iter().flat_map(Template::references);
        references
            .any(|it| matches!(&it.path[..], [root, name, ..] if root == "steps" && name == step))
    }

    pub(super) fn calls(&self, scope: &Scope) -> anyhow::Result<Vec<ToolCall>> {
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
