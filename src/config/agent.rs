//! `[agents.NAME]`

use std::path::PathBuf;

use nightdesk_triggers::support::{Condition, Period, Problems, Setting};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::Config;
use super::names::Names;
use crate::github::RepositoryConfig;
use crate::recall::RecallConfig;
use crate::run::{Limits, Step};
use crate::tools::own::Own;
use crate::tools::sandbox::SandboxConfig;
use crate::tools::web::WebConfig;
use crate::tools::{Offer, files};

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct AgentConfig {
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
    /// A command that must pass, in the sandbox, before the run counts as done.
    #[serde(default)]
    pub check: Vec<String>,
    /// An agent that must accept the result before the run counts as done.
    pub reviewer: Option<String>,
    /// Tools whose calls the `reviewer` sees first, and may veto.
    #[serde(default)]
    pub review: Vec<String>,
    #[serde(flatten)]
    pub powers: Powers,
    /// A workflow is an agent with steps in place of a model.
    #[serde(skip)]
    pub steps: Vec<Step>,
}

// What agents and workflows alike may do.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct Powers {
    /// Tools that it uses freely. A tool that is not listed does not exist.
    #[serde(default)]
    pub tools: Vec<String>,
    /// Tools whose calls need a person's approval: a name, or `{ tool, when }`.
    #[serde(default)]
    pub ask: Vec<Ask>,
    /// Tools that even an untrusted run may call without approval. `ask` still holds.
    #[serde(default)]
    pub allow_untrusted: Vec<String>,
    /// The channels that requests for approval go to. Default: none, and each raises an alert.
    #[serde(default)]
    pub approvers: Vec<String>,
    /// How long an approval, question or draft waits before it is denied. Default: "3d".
    pub(super) wait_for_people: Option<Period>,
    /// What a run may use.
    #[serde(default)]
    pub limits: Limits,
    /// A folder that its runs share and that outlives them. Default: a fresh folder per run.
    pub workspace: Option<PathBuf>,
    /// Whether a failed or cancelled run leaves the `workspace` as it found it. Default: false.
    #[serde(default)]
    pub rollback: bool,
    /// Agents that name the same lock never run together.
    pub(super) lock: Option<String>,
    /// Commands that may allow, block or rewrite.
    #[serde(default)]
    pub hooks: Hooks,
    #[serde(flatten)]
    pub sandbox: SandboxConfig,
    #[serde(flatten)]
    pub web: WebConfig,
    #[serde(flatten)]
    pub recall: RecallConfig,
    #[serde(flatten)]
    pub repository: RepositoryConfig,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Ask {
    Always(String),
    When {
        /// The tool's name.
        tool: String,
        /// Approval is needed only if this holds, or cannot be worked out. It sees `args` and `event`.
        when: Option<Condition>,
    },
}

impl Ask {
    pub fn tool(&self) -> &String {
        let (Self::Always(tool) | Self::When { tool, .. }) = self;
        tool
    }

    pub fn when(&self) -> Option<&Condition> {
        match self {
            Self::Always(_) => None,
            Self::When { when, .. } => when.as_ref(),
        }
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Hooks {
    /// Sees each run's `task` before any model does.
    pub before_run: Vec<String>,
    /// Sees each call's `arguments` before the gate does.
    pub before_tool: Vec<String>,
    /// Sees each call's `result` before the journal and the model do.
    pub after_tool: Vec<String>,
    /// Sees the `text` of each result, notice and question before it is sent.
    pub before_deliver: Vec<String>,
}

impl Powers {
    pub fn listed(&self) -> Vec<String> {
        self.tools
            .iter()
            .chain(self.ask.iter().map(Ask::tool))
            .cloned()
            .collect()
    }

    pub fn wait_for_people(&self) -> Period {
        self.wait_for_people
            .unwrap_or(Period::seconds(3 * 24 * 60 * 60))
    }

    /// A rollback would undo the work of a run beside it, so it brings a lock of its own.
    pub fn lock(&self) -> Option<String> {
        let workspace = self.workspace.as_ref().filter(|_| self.rollback);
        self.lock
            .clone()
            .or_else(|| Some(format!("workspace {}", workspace?.display())))
    }

    pub(super) fn built_in(&self) -> Vec<Offer> {
        let families = [
            Own::offers(),
            files::offers(),
            self.sandbox.offers(),
            self.web.offers(),
            self.recall.offers(),
            self.repository.offers(),
        ];
        families.concat()
    }

    pub(super) fn require_tool(&self, tool: &str, names: &Names, problems: &mut Problems) {
        let server = tool
            .split_once("__")
            .filter(|_| !names.tools.iter().any(|name| name == tool));
        if let Some((server, _)) = server {
            return problems.require_known("MCP server", server, &names.mcp);
        }
        let built_in = self.built_in().into_iter().map(|offer| offer.name);
        let known: Vec<String> = built_in.chain(names.tools.iter().cloned()).collect();
        problems.require_known("tool", tool, &known);
    }

    /// `listed` has a workflow's tools too.
    pub(super) fn check(
        &self,
        listed: &[String],
        config: &Config,
        names: &Names,
        problems: &mut Problems,
    ) {
        for (key, tools) in [
            ("tools", &self.tools),
            ("allow_untrusted", &self.allow_untrusted),
        ] {
            for (index, tool) in tools.iter().enumerate() {
                self.require_tool(tool, names, &mut problems.at(key).at(index));
            }
        }
        for (index, ask) in self.ask.iter().enumerate() {
            let mut problems = problems.at("ask");
            let mut problems = problems.at(index);
            self.require_tool(ask.tool(), names, &mut problems);
            if let Some(when) = ask.when() {
                when.check(&["args", "event"], &mut problems.at("when"));
            }
        }
        names.require_fixed_channels(config, &self.approvers, &mut problems.at("approvers"));
        if self.rollback && self.workspace.is_none() {
            problems
                .at("rollback")
                .error("it needs a lasting `workspace`");
        }
        if self.repository.checks_out() && self.workspace.is_some() {
            problems
                .at("checkout")
                .error("it needs a fresh folder per run, so leave `workspace` out");
        }
        if let Some(workspace) = &self.workspace {
            let folder = config.dir().join(workspace);
            let folder = folder.canonicalize().unwrap_or(folder);
            let private = config.private_paths();
            if let Some(private) = private.iter().find(|path| path.starts_with(&folder)) {
                let private = private.display();
                problems.at("workspace").error(format!(
                    "it holds {private}, which tools must not reach; name a folder beside that"
                ));
            }
        }
        for (key, limit) in [
            ("usd", self.limits.usd),
            ("usd_per_day", self.limits.usd_per_day),
        ] {
            if limit.is_some_and(|limit| limit.0 <= 0) {
                problems.at("limits").at(key).error("it must be above zero");
            }
        }
        self.sandbox.check(problems);
        self.web.check(listed, config.search.as_ref(), problems);
        self.repository.check(listed, names.has_github, problems);
        let models: Vec<&str> = names.models.iter().map(String::as_str).collect();
        let triggers: Vec<&str> = names.triggers.iter().map(String::as_str).collect();
        self.recall.check(listed, &models, &triggers, problems);
    }
}

impl AgentConfig {
    /// One model call, with no tools.
    pub(super) fn for_step(step: &Step) -> Self {
        Self {
            model: step.model.clone(),
            output: step.output.clone(),
            ..Self::default()
        }
    }

    pub(super) fn for_workflow(steps: Vec<Step>, powers: Powers) -> Self {
        Self {
            delegates: steps.iter().filter_map(|step| step.agent.clone()).collect(),
            steps,
            powers,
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
        let built_in = self.powers.built_in();
        let offer = |name: &String| {
            let declared = config.tools.get(name).map(|tool| tool.offer(name));
            let served = || Some(config.mcp.get(name.split_once("__")?.0)?.offer(name));
            declared
                .or_else(served)
                .or_else(|| built_in.iter().find(|offer| offer.name == *name).cloned())
        };
        self.powers.listed().iter().filter_map(offer).collect()
    }

    pub(super) fn check(
        &self,
        name: &str,
        config: &Config,
        names: &Names,
        problems: &mut Problems,
    ) {
        self.powers
            .check(&self.powers.listed(), config, names, problems);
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
            self.powers
                .require_tool(tool, names, &mut problems.at("review").at(index));
        }
        check_schema(self.output.as_ref(), &mut problems.at("output"));
        check_prices(name, &self.powers.limits, config, problems);
    }
}

pub(super) fn check_schema(schema: Option<&Value>, problems: &mut Problems) {
    if let Some(Err(error)) = schema.map(jsonschema::validator_for) {
        problems.error(format!("it is not a valid JSON Schema: {error}"));
    }
}

/// A model without a price would count as free.
pub(super) fn check_prices(agent: &str, limits: &Limits, config: &Config, problems: &mut Problems) {
    if limits.usd.is_none() && limits.usd_per_day.is_none() {
        return;
    }
    let models = config
        .team(agent)
        .into_iter()
        .filter_map(|name| config.agents.get(name)?.model());
    let mut unpriced: Vec<&str> = models.flat_map(|model| config.model_chain(model)).collect();
    unpriced.retain(|name| {
        config
            .models
            .get(*name)
            .is_some_and(|model| model.price.is_none())
    });
    unpriced.sort_unstable();
    unpriced.dedup();
    for model in unpriced {
        problems.at("limits").error(format!(
            "a dollar limit needs a `price` in [models.{model}]"
        ));
    }
}
