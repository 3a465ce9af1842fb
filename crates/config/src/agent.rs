//! `[agents.NAME]`

use nightdesk_core::problems::Problems;
use nightdesk_core::run::{Limits, WorkflowStep};
use nightdesk_core::tool::Offer;
use nightdesk_host::setting::Setting;
use nightdesk_tools::mcp;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::names::Names;
use super::{Config, Permissions};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct AgentConfig {
    /// An agent whose keys this one has too, unless it gives them itself.
    pub extends: Option<String>,
    /// Default: "default".
    model: Option<String>,
    /// What the agent is for, and how it should work.
    pub instructions: Option<Setting>,
    /// One line that tells a delegating agent what this one is good for.
    pub description: Option<String>,
    /// Agents that this one may hand tasks to, with `delegate`.
    #[serde(default)]
    pub delegates: Vec<String>,
    /// The JSON Schema of the result.
    pub output: Option<Value>,
    /// How many of the corrections that people have marked as examples a run is shown, the nearest to its task. Default: 0.
    #[serde(default)]
    #[schemars(range(max = 50))]
    pub examples: usize,
    /// A command that must pass, in the sandbox, before the run counts as done. It gets the answer on stdin.
    #[serde(default)]
    pub check: Vec<String>,
    /// An agent that must accept the result before the run counts as done.
    pub reviewer: Option<String>,
    /// Tools whose calls the `reviewer` sees first, and may veto.
    #[serde(default)]
    pub review: Vec<String>,
    #[serde(flatten)]
    pub permissions: Permissions,
    /// A workflow is an agent with steps in place of a model.
    #[serde(skip)]
    pub steps: Vec<WorkflowStep>,
    /// A workflow's model call. It has not even `finish`, so a provider can enforce its schema.
    #[serde(skip)]
    pub is_single_call: bool,
}

impl AgentConfig {
    /// One model call, with no tools.
    pub(super) fn for_step(step: &WorkflowStep) -> Self {
        Self {
            model: step.model.clone(),
            output: step.output.clone(),
            is_single_call: true,
            ..Self::default()
        }
    }

    pub(super) fn for_workflow(steps: Vec<WorkflowStep>, permissions: Permissions) -> Self {
        Self {
            delegates: steps
                .iter()
                .filter_map(|step| step.callee().cloned())
                .collect(),
            steps,
            permissions,
            ..Self::default()
        }
    }

    /// `None` for a workflow.
    pub fn model(&self) -> Option<&str> {
        self.steps
            .is_empty()
            .then(|| self.model.as_deref().unwrap_or("default"))
    }

    /// The listed tools that are not the harness's own, as far as the file tells.
    pub fn offers(&self, config: &Config) -> Vec<Offer> {
        let built_in = self.permissions.built_in();
        let offer = |name: &String| {
            let declared = config.tools.get(name).map(|tool| tool.offer(name));
            let served = || Some(config.mcp.get(mcp::server_of(name)?)?.offer(name));
            declared
                .or_else(served)
                .or_else(|| built_in.iter().find(|offer| offer.name == *name).cloned())
        };
        self.permissions.listed().iter().filter_map(offer).collect()
    }

    pub(super) fn check(
        &self,
        name: &str,
        config: &Config,
        names: &Names,
        problems: &mut Problems,
    ) {
        self.permissions
            .check(&self.permissions.listed(), config, names, problems);
        if let Some(model) = self.model() {
            problems
                .at("model")
                .require_known("model", model, &names.models);
        }
        for (index, delegate) in self.delegates.iter().enumerate() {
            let known = [&names.agents[..], &names.workflows[..]].concat();
            problems
                .at("delegates")
                .at(index)
                .require_known("agent", delegate, &known);
        }
        match &self.reviewer {
            Some(reviewer) if reviewer == name => problems
                .at("reviewer")
                .error("an agent cannot review itself"),
            Some(reviewer) => {
                problems
                    .at("reviewer")
                    .require_known("agent", reviewer, &names.agents)
            }
            None if !self.review.is_empty() => problems.at("review").error("it needs a `reviewer`"),
            None => {}
        }
        for (index, tool) in self.review.iter().enumerate() {
            self.permissions
                .require_tool(tool, names, &mut problems.at("review").at(index));
        }
        check_schema(self.output.as_ref(), &mut problems.at("output"));
        check_prices(name, &self.permissions.limits, config, problems);
    }
}

pub(super) fn check_schema(schema: Option<&Value>, problems: &mut Problems) {
    if let Some(schema) = schema {
        nightdesk_core::schema::check(schema, problems);
    }
}

pub(super) fn check_prices(agent: &str, limits: &Limits, config: &Config, problems: &mut Problems) {
    if limits.usd.is_some() || limits.usd_per_day.is_some() {
        let team = config.team(agent).into_iter();
        require_prices(team, config, &mut problems.at("limits"));
    }
}

/// A model without a price would count as free.
pub(super) fn require_prices<'a>(
    agents: impl Iterator<Item = &'a str>,
    config: &Config,
    problems: &mut Problems,
) {
    let models = agents
        .filter_map(|name| config.agents.get(name))
        .flat_map(|agent| {
            agent
                .model()
                .into_iter()
                .chain(agent.permissions.recall.embedding_model())
        });
    let mut unpriced: Vec<&str> = models.flat_map(|model| config.model_chain(model)).collect();
    unpriced.retain(|name| {
        config
            .models
            .get(*name)
            .is_some_and(|model| model.lacks_price())
    });
    unpriced.sort_unstable();
    unpriced.dedup();
    for model in unpriced {
        problems.error(format!(
            "a dollar limit needs a `price` in [models.{model}]"
        ));
    }
}
