//! `[workflows.NAME]`

use nightdesk_core::policy::team;
use nightdesk_core::problems::Problems;
use nightdesk_core::run::WorkflowStep;
use nightdesk_core::schema::{misspelt_argument, of_variable};
use nightdesk_core::template::{Condition, Template};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::agent::{check_prices, check_schema};
use super::choices::check_choices;
use super::inputs::check_input_fields;
use super::names::Names;
use super::outputs::{check_fields, check_step_fields};
use super::{AgentConfig, Config, Permissions};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct WorkflowConfig {
    /// Done in order. The last one's result is the workflow's.
    pub steps: Vec<WorkflowStep>,
    #[serde(flatten)]
    pub permissions: Permissions,
}

impl WorkflowConfig {
    /// The workflow as an agent, and one more, named `WORKFLOW.STEP`, for each model call.
    pub(super) fn agents(&self, name: &str) -> Vec<(String, AgentConfig)> {
        let (mut agents, mut steps) = (Vec::new(), self.steps.clone());
        for step in steps.iter_mut().filter(|step| is_model_call(step)) {
            let agent = format!("{name}.{}", step.name);
            let mut config = AgentConfig::for_step(step);
            config.permissions.limits = self.permissions.limits;
            agents.push((agent.clone(), config));
            step.agent = Some(agent);
        }
        let permissions = Permissions {
            tools: self.tools(),
            ..self.permissions.clone()
        };
        agents.push((
            name.to_owned(),
            AgentConfig::for_workflow(steps, permissions),
        ));
        agents
    }

    fn tools(&self) -> Vec<String> {
        let called = self.steps.iter().filter_map(|step| step.tool.clone());
        called.chain(self.permissions.listed()).collect()
    }

    pub(super) fn check(
        &self,
        name: &str,
        config: &Config,
        names: &Names,
        problems: &mut Problems,
    ) {
        if names.agents.iter().any(|agent| agent == name) {
            problems.error("an agent has the same name");
        }
        if self.steps.is_empty() {
            problems
                .at("steps")
                .error("a workflow needs at least one step");
        }
        self.permissions
            .check(&self.tools(), config, names, problems);
        check_prices(name, &self.permissions.limits, config, problems);
        let all_steps = config.workflows.values().flat_map(|it| &it.steps);
        let callers = all_steps.filter(|it| it.workflow.as_deref() == Some(name));
        let inputs = Vec::from_iter(callers.filter_map(|it| it.input.as_ref()));
        let templates = self
            .steps
            .iter()
            .flat_map(templates_by_key)
            .flat_map(|it| it.1);
        check_input_fields(templates, &inputs, &mut problems.at("steps"));
        for (index, step) in self.steps.iter().enumerate() {
            let mut problems = problems.at("steps");
            let mut problems = problems.at(index);
            self.check_kind(step, names, &mut problems);
            self.check_templates(step, !inputs.is_empty(), &mut problems);
            if (step.workflow.as_ref()).is_some_and(|it| leads_to(config, it, name)) {
                (problems.at("workflow")).error("the workflow would run itself, without end");
            }
            self.check_outputs(index, config, &mut problems);
            check_arguments(step, config, &mut problems.at("arguments"));
            let earlier: Vec<&str> = self.steps[..index].iter().map(|step| &*step.name).collect();
            if earlier.contains(&&*step.name) {
                problems
                    .at("name")
                    .error("an earlier step has the same name");
            }
            if let Some(from) = &step.repeat_from {
                problems
                    .at("repeat_from")
                    .require_known("earlier step", from, &earlier);
            }
        }
    }

    fn check_kind(&self, step: &WorkflowStep, names: &Names, problems: &mut Problems) {
        let is_model_call = is_model_call(step);
        let kinds = [&step.agent, &step.tool, &step.workflow];
        let misplaced = [
            (
                "agent",
                kinds.into_iter().flatten().count() > 1,
                "a step has only one of `agent`, `tool` and `workflow`",
            ),
            (
                "prompt",
                step.prompt.is_some() && step.tool.is_some(),
                "a tool step takes `arguments`",
            ),
            (
                "prompt",
                step.prompt.is_none() && step.tool.is_none() && step.workflow.is_none(),
                "the step needs a `prompt`, a `tool` or a `workflow`",
            ),
            (
                "prompt",
                step.prompt.is_some() && step.workflow.is_some(),
                "a workflow step takes `input`",
            ),
            (
                "input",
                step.input.is_some() && step.workflow.is_none(),
                "only a workflow step takes it",
            ),
            (
                "files",
                step.files.is_some() && step.tool.is_some(),
                "a tool step takes `arguments`",
            ),
            (
                "retries",
                step.retries.is_some() && step.tool.is_none(),
                "only a tool step takes it",
            ),
            (
                "arguments",
                step.arguments.is_some() && step.tool.is_none(),
                "only a tool step takes them",
            ),
            (
                "model",
                step.model.is_some() && !is_model_call,
                "only a model call takes it",
            ),
            (
                "output",
                step.output.is_some() && !is_model_call,
                "only a model call takes it",
            ),
            (
                "repeat_from",
                step.repeat_from.is_some() && step.repeat_until.is_none(),
                "it needs `repeat_until`",
            ),
        ];
        for (key, _, message) in misplaced.into_iter().filter(|(_, is_wrong, _)| *is_wrong) {
            problems.at(key).error(message);
        }
        if step.rounds.is_some() && step.repeat_until.is_none() {
            (problems.at("rounds")).warning("has no effect without `repeat_until`");
        }
        match (&step.tool, &step.agent, &step.workflow) {
            (_, _, Some(workflow)) => {
                (problems.at("workflow")).require_known("workflow", workflow, &names.workflows)
            }
            (Some(tool), ..) => {
                self.permissions
                    .require_tool(tool, names, &mut problems.at("tool"))
            }
            (_, Some(agent), _) => {
                problems
                    .at("agent")
                    .require_known("agent", agent, &names.agents)
            }
            _ => {
                let model = step.model.as_deref().unwrap_or("default");
                problems
                    .at("model")
                    .require_known("model", model, &names.models);
            }
        }
        check_schema(step.output.as_ref(), &mut problems.at("output"));
    }

    /// Whether a loop leads from the step at `later` back to the one at `earlier`.
    fn goes_back(&self, later: usize, earlier: usize) -> bool {
        let start = |end: &WorkflowStep| {
            let name = end.repeat_from.as_ref().unwrap_or(&end.name);
            self.steps.iter().position(|step| step.name == *name)
        };
        let ends = self.steps[later..].iter();
        let mut loops = ends.filter(|end| end.repeat_until.is_some());
        loops.any(|end| start(end).is_some_and(|start| start <= earlier))
    }

    fn check_outputs(&self, index: usize, config: &Config, problems: &mut Problems) {
        let step = &self.steps[index];
        let list = step.for_each.as_deref().map(str::trim);
        for (key, templates) in templates_by_key(step) {
            let problems = &mut problems.at(key);
            let paths = templates.iter().flat_map(Template::paths).collect();
            let has_run = |other| other < index || self.goes_back(other, index);
            check_step_fields(&paths, &self.steps, has_run, problems);
            for source in &self.steps {
                let output = format!("steps.{}.output", source.name);
                let schema = config.output_of_step(source);
                let items = schema
                    .zip(list)
                    .and_then(|(schema, list)| of_variable(list, &output, schema)?.get("items"));
                for (variable, schema) in [(&*output, schema), ("item", items)] {
                    check_fields(&paths, variable, schema, problems);
                    for template in &templates {
                        check_choices(template, variable, schema, problems);
                    }
                }
            }
        }
    }

    fn check_templates(&self, step: &WorkflowStep, has_input: bool, problems: &mut Problems) {
        let results = self.steps.iter().map(|step| format!("steps.{}", step.name));
        let mut variables: Vec<String> = results.chain(["event".to_owned()]).collect();
        variables.extend(has_input.then(|| "input".to_owned()));
        if let Some(until) = &step.repeat_until {
            until.check(&variables, &mut problems.at("repeat_until"));
        }
        if let Some(list) = step.list_template() {
            list.check(&variables, &mut problems.at("for_each"));
            variables.push("item".to_owned());
        }
        if let Some(when) = &step.when {
            when.check(&variables, &mut problems.at("when"));
        }
        for name in step.files.iter().flatten() {
            name.check(&variables, &mut problems.at("files"));
        }
        if let Some(input) = &step.input {
            check_texts(input, &variables, &mut problems.at("input"));
        }
        if let Some(prompt) = &step.prompt {
            prompt.check(&variables, &mut problems.at("prompt"));
        }
        if let Some(arguments) = &step.arguments {
            check_texts(arguments, &variables, &mut problems.at("arguments"));
        }
    }
}

fn check_arguments(step: &WorkflowStep, config: &Config, problems: &mut Problems) {
    let Some((name, tool)) = (step.tool.as_ref()).and_then(|it| config.tools.get_key_value(it))
    else {
        return;
    };
    let arguments = match &step.arguments {
        None => &Map::new(),
        Some(Value::Object(arguments)) => arguments,
        // A template gives all of them.
        Some(_) => return,
    };
    let parameters = tool.spec(name).parameters;
    let required = parameters["required"].as_array().into_iter().flatten();
    let lacking = (required.filter_map(Value::as_str)).find(|it| !arguments.contains_key(*it));
    let lacking = lacking.map(|it| format!("`{name}` requires the argument `{it}`"));
    if let Some(slip) = misspelt_argument(arguments, &parameters).or(lacking) {
        problems.error(slip);
    }
}

fn templates_by_key(step: &WorkflowStep) -> [(&'static str, Vec<Template>); 6] {
    let condition =
        |it: &Option<Condition>| Vec::from_iter(it.as_ref().map(Condition::as_template));
    let texts = |it: &Option<Value>| it.as_ref().map_or_else(Vec::new, Template::all_in);
    [
        ("when", condition(&step.when)),
        ("repeat_until", condition(&step.repeat_until)),
        ("for_each", Vec::from_iter(step.list_template())),
        ("prompt", Vec::from_iter(step.prompt.clone())),
        ("input", texts(&step.input)),
        ("arguments", texts(&step.arguments)),
    ]
}

fn is_model_call(step: &WorkflowStep) -> bool {
    step.tool.is_none() && step.callee().is_none()
}

fn leads_to(config: &Config, from: &str, to: &str) -> bool {
    let called = |name: &str| {
        let steps = &config.workflows.get(name)?.steps;
        Some(steps.iter().filter_map(|step| step.workflow.as_ref()))
    };
    team(from, called).contains(to)
}

fn check_texts(value: &Value, variables: &[String], problems: &mut Problems) {
    match value {
        Value::String(text) => Template(text.clone()).check(variables, problems),
        Value::Array(items) => items
            .iter()
            .for_each(|item| check_texts(item, variables, problems)),
        Value::Object(fields) => {
            fields
                .iter()
                .for_each(|(key, item)| check_texts(item, variables, &mut problems.at(key)));
        }
        _ => {}
    }
}
