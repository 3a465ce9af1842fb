//! Loads and checks `agent.toml`. Each edge keeps its own config type beside its code.

mod agent;
mod changes;
mod channel;
mod check;
mod choices;
mod daemon;
mod difference;
mod extends;
mod findings;
mod include;
mod inputs;
mod load;
mod locks;
mod names;
mod outputs;
mod paths;
mod people;
mod permissions;
mod placeholders;
pub mod policy;
mod ports;
mod report;
mod shape;
mod source;
mod traces;
mod trigger;
mod trust;
mod unconfined;
mod workflow;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use nightdesk_forges::ForgeTables;
use nightdesk_host::channel::ChannelSettings;
use nightdesk_host::setting::Setting;
use nightdesk_models::ModelConfig;
use nightdesk_tools::declared::ToolConfig;
use nightdesk_tools::mcp::McpConfig;
use nightdesk_tools::web::SearchConfig;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::Value;

pub use agent::AgentConfig;
pub use channel::ChannelConfig;
pub use daemon::DaemonConfig;
pub use difference::{Difference, differences};
pub use findings::{Finding, Findings};
pub use include::Pattern;
pub use load::{Loaded, likely_data_dir, load, load_despite};
pub use people::PersonConfig;
pub use permissions::{Ask, Permissions};
pub use report::{DEFAULT_REPORT_PERIOD, ReportConfig};
pub use traces::TracesConfig;
pub use trigger::{TriggerConfig, TriggerKind};
pub use workflow::WorkflowConfig;

#[derive(Clone, Debug, Default, JsonSchema)]
#[schemars(
    title = "nightdesk",
    description = "The configuration of one nightdesk daemon."
)]
pub struct Config {
    /// Further config files, as paths with wildcards. Paths in each start at its own folder.
    #[schemars(default, skip_serializing, with = "Vec<String>")]
    pub include: Vec<Pattern>,
    /// The process itself.
    #[schemars(default, skip_serializing)]
    pub daemon: DaemonConfig,
    /// Language models. Agents use the one named `default` unless they say otherwise.
    #[schemars(default, skip_serializing)]
    pub models: BTreeMap<String, ModelConfig>,
    /// A model with instructions, tools and limits.
    #[schemars(default, skip_serializing)]
    pub agents: BTreeMap<String, AgentConfig>,
    /// Fixed steps, for work whose order is known in advance.
    #[schemars(default, skip_serializing)]
    pub workflows: BTreeMap<String, WorkflowConfig>,
    /// HTTP endpoints and commands that agents may list as tools.
    #[schemars(default, skip_serializing)]
    pub tools: BTreeMap<String, ToolConfig>,
    /// MCP servers. Agents list their tools as `NAME__TOOL` or `NAME__*`.
    #[schemars(default, skip_serializing)]
    pub mcp: BTreeMap<String, McpConfig>,
    /// The search engine behind `web_search`.
    pub search: Option<SearchConfig>,
    #[schemars(flatten)]
    pub forges: ForgeTables,
    /// What starts runs.
    #[schemars(default, skip_serializing)]
    pub triggers: BTreeMap<String, TriggerConfig>,
    /// Where results, alerts and requests go.
    #[schemars(default, skip_serializing)]
    pub channels: BTreeMap<String, ChannelConfig>,
    /// Who may read, decide and operate, each with a login and a token of their own.
    #[schemars(default, skip_serializing)]
    pub people: BTreeMap<String, PersonConfig>,
    /// Absolute.
    #[schemars(skip)]
    pub file: PathBuf,
    /// The files that `include` has named. Absolute.
    #[schemars(skip)]
    pub included: Vec<PathBuf>,
    /// Each value that is read from elsewhere, with its path of keys.
    #[schemars(skip)]
    pub references: Vec<(Vec<String>, Setting)>,
}

impl Config {
    /// The JSON Schema of the file.
    pub fn schema() -> Value {
        let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
        settings
            .into_generator()
            .into_root_schema_for::<Self>()
            .to_value()
    }

    pub fn dir(&self) -> &Path {
        self.file.parent().unwrap_or(Path::new("/"))
    }

    pub fn data_dir(&self) -> PathBuf {
        self.dir().join(&self.daemon.data_dir)
    }

    pub fn channel(&self, name: &str) -> Option<&dyn ChannelSettings> {
        self.channels.get(name)?.settings(&self.forges)
    }

    /// The model, then its fallback, and so on.
    pub fn model_chain<'a>(&'a self, first: &'a str) -> Vec<&'a str> {
        nightdesk_core::policy::chain(first, |name| self.models.get(name)?.fallback.as_deref())
    }

    /// The agent, and every agent that a run of it can start.
    pub fn team<'a>(&'a self, head: &'a str) -> BTreeSet<&'a str> {
        nightdesk_core::policy::team(head, |name| {
            self.agents
                .get(name)
                .map(|agent| agent.delegates.iter().chain(&agent.reviewer))
        })
    }

    /// The agent's own lock, or else that of another agent which needs their workspace to itself.
    pub fn lock_of(&self, agent: &AgentConfig) -> Option<String> {
        let folder =
            |permissions: &Permissions| Some(self.dir().join(permissions.workspace.as_ref()?));
        agent.permissions.lock().or_else(|| {
            let own = folder(&agent.permissions)?;
            let mut others = self.agents.values().map(|other| &other.permissions);
            others
                .find(|other| {
                    other.needs_workspace_alone() && folder(other).as_ref() == Some(&own)
                })?
                .lock()
        })
    }

    /// What a sandbox must never read.
    pub fn private_paths(&self) -> Vec<PathBuf> {
        let files = self
            .references
            .iter()
            .filter_map(|(_, setting)| match setting {
                Setting::File { file } => Some(self.dir().join(file)),
                _ => None,
            });
        let credentials = std::env::var_os("CREDENTIALS_DIRECTORY").map(PathBuf::from);
        let environment = ["environment", ".env"].map(|name| self.dir().join(name));
        files
            .chain(credentials)
            .chain(self.included.iter().cloned())
            .chain([self.file.clone(), self.data_dir()])
            .chain(environment.into_iter().filter(|path| path.is_file()))
            .collect()
    }
}
