//! What agents and workflows alike may do.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use nightdesk_core::problems::{Problems, suggestion};
use nightdesk_core::review::Review;
use nightdesk_core::run::Limits;
use nightdesk_core::schema::lacked;
use nightdesk_core::template::Condition;
use nightdesk_core::tool::Offer;
use nightdesk_core::tool::own::Own;
use nightdesk_core::units::Period;
use nightdesk_forges::RepositoryConfig;
use nightdesk_tools::recall::RecallConfig;
use nightdesk_tools::sandbox::SandboxConfig;
use nightdesk_tools::web::WebConfig;
use nightdesk_tools::{files, mcp};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::Config;
use super::choices::check_choices;
use super::names::Names;
use nightdesk_core::policy::Hooks;

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
pub struct Permissions {
    /// Tools that it uses freely. A tool that is not listed does not exist.
    #[serde(default)]
    pub tools: Vec<String>,
    /// Tools whose calls need a person's approval: a name, or `{ tool, when, share }`.
    #[serde(default)]
    pub ask: Vec<Ask>,
    /// Tools that even an untrusted run may call without approval. `ask` still holds.
    #[serde(default)]
    pub allow_untrusted: Vec<String>,
    /// The channels that requests for approval go to. Default: none, and each raises an alert.
    #[serde(default)]
    pub approvers: Vec<String>,
    /// How long an approval, question or draft waits before it is denied. Default: as for the run above, or "3d".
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
        /// Approval is also needed in this share of all tasks, chosen at random: 0.1 is one in ten.
        share: Option<f64>,
    },
}

impl Ask {
    pub fn tool(&self) -> &String {
        let (Self::Always(tool) | Self::When { tool, .. }) = self;
        tool
    }

    pub fn review(&self) -> Review {
        match self.clone() {
            Self::Always(_) => Review::default(),
            Self::When { when, share, .. } => Review { when, share },
        }
    }
}

impl Permissions {
    pub fn listed(&self) -> Vec<String> {
        self.tools
            .iter()
            .chain(self.ask.iter().map(Ask::tool))
            .cloned()
            .collect()
    }

    /// A rollback would undo the work of a run beside it, and `attach` could send that run's file.
    pub(super) fn needs_workspace_alone(&self) -> bool {
        self.workspace.is_some()
            && (self.rollback || self.listed().iter().any(|tool| tool == Own::Attach.name()))
    }

    pub(super) fn lock(&self) -> Option<String> {
        let workspace = self
            .workspace
            .as_ref()
            .filter(|_| self.needs_workspace_alone());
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
        let server = mcp::server_of(tool).filter(|_| !names.tools.iter().any(|name| name == tool));
        if let Some(server) = server {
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
            let review = ask.review();
            review.check(&["args", "event"], &mut problems);
            if let Some((when, tool)) = review.when.zip(config.tools.get(ask.tool())) {
                let (parameters, problems) = (tool.all_parameters(), &mut problems.at("when"));
                check_arguments(&when.paths(), &parameters, problems);
                check_choices(&when.as_template(), "args", Some(&parameters), problems);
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
        self.repository.check(listed, &names.forges, problems);
        let models: Vec<&str> = names.models.iter().map(String::as_str).collect();
        let triggers: Vec<&str> = names.triggers.iter().map(String::as_str).collect();
        self.recall.check(listed, &models, &triggers, problems);
    }
}

/// For the `when` of an `ask` entry, which would always ask.
fn check_arguments(paths: &HashSet<String>, parameters: &Value, problems: &mut Problems) {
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
