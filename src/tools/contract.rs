//! What a tool is. It states what it does; the gate decides whether it may.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use nightdesk_triggers::{Attachment, Event};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Workspace;
use crate::id::RunId;
use crate::model::ToolSpec;
use crate::run::Audience;
use crate::usage::Usage;

/// The gate checks arguments against the spec, asks for approval, enforces the time-out, masks
/// secrets and cuts long output. A cancelled call's future is dropped.
#[async_trait]
pub trait Tool: Send + Sync {
    fn spec(&self) -> &ToolSpec;

    fn conduct(&self) -> Conduct;

    /// Whether its spec is left out of the prompt, for the model to look up.
    fn is_deferred(&self) -> bool {
        false
    }

    /// Whether the event's sender sees what a call does.
    fn answers_sender(&self) -> bool {
        false
    }

    async fn call(&self, call: Call<'_>) -> Result<Output, ToolError>;
}

/// A family of tools, as one agent has them.
#[async_trait]
pub trait Toolset: Send + Sync {
    /// Called for each turn that uses tools, so it must be cheap.
    async fn tools(&self) -> anyhow::Result<Vec<Arc<dyn Tool>>>;

    /// Runs before a run's first model call, and again if a crash came before that was recorded.
    async fn prepare(&self, _run: &RunContext, _task: &str) -> anyhow::Result<Briefing> {
        Ok(Briefing::default())
    }

    /// Tries what the tools depend on, changes nothing, and says how to mend what is wrong.
    async fn probe(&self) -> anyhow::Result<()> {
        Ok(())
    }
}

#[async_trait]
impl Toolset for Vec<Arc<dyn Tool>> {
    async fn tools(&self) -> anyhow::Result<Vec<Arc<dyn Tool>>> {
        Ok(self.clone())
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Briefing {
    /// Added to the agent's instructions. The same for every run, so that caches hit.
    pub instructions: String,
    /// Added after this run's task.
    pub notes: String,
    /// The notes or the workspace now hold what a stranger may have written.
    pub untrusted: bool,
    /// The notes hold something of the sender's from outside this thread.
    pub is_private: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Conduct {
    pub effect: Effect,
    pub reach: Reach,
    pub timeout: Duration,
    pub on_unknown: OnUnknown,
}

impl Conduct {
    /// With a time-out of one minute.
    pub const fn new(effect: Effect, reach: Reach) -> Self {
        Self {
            effect,
            reach,
            timeout: Duration::from_mins(1),
            on_unknown: OnUnknown::Tell,
        }
    }
}

/// What a second call with the same arguments would do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    /// It changes nothing.
    Read,
    /// Repeating it under the same idempotency key changes nothing more.
    Idempotent,
    /// It must never be repeated.
    #[default]
    Once,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reach {
    /// The run's workspace alone, without network.
    Workspace,
    Outside,
}

/// What happens when a crash, time-out or lost connection hides the outcome of a `once` call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnUnknown {
    /// The model is told, and an identical call needs approval.
    #[default]
    Tell,
    /// A person decides first.
    Ask,
}

#[derive(Clone, Debug)]
pub struct RunContext {
    pub id: RunId,
    pub agent: String,
    /// For a child or a continuation, the event that started the first run.
    pub event: Arc<Event>,
    pub workspace: Workspace,
    pub untrusted: bool,
    pub audience: Audience,
    pub reader: Reader,
    pub budget: Arc<dyn Budget>,
}

/// Who gets a call's result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reader {
    /// It is shown so many bytes at once, and can ask for more.
    Model { bytes: usize },
    /// Its templates need all of it at once.
    Workflow,
}

/// What a tool may spend on a model, within the run's limits and the day's budgets.
#[async_trait]
pub trait Budget: std::fmt::Debug + Send + Sync {
    /// Counts `estimate` as spent, or says why there is no room for it.
    async fn reserve(&self, estimate: Usage) -> anyhow::Result<()>;

    /// Puts a reservation right, once the call's real cost is known.
    async fn correct(&self, estimate: Usage, used: Usage) -> anyhow::Result<()>;
}

#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    pub arguments: &'a Value,
    /// ASCII. It is new for each call, unless an identical one before it has an unknown outcome.
    pub idempotency_key: &'a str,
    pub run: &'a RunContext,
}

impl Call<'_> {
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, ToolError> {
        T::deserialize(self.arguments).map_err(|error| {
            ToolError::failed(format!("Bad arguments: {error}. Mend them and call again."))
        })
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Output {
    pub text: String,
    pub extent: Extent,
    /// It may hold a stranger's text, so the run is untrusted from here on.
    pub untrusted: bool,
    /// It holds something of the sender's from outside this thread.
    pub is_private: bool,
    /// Images and PDFs, for models that take them.
    pub media: Vec<Attachment>,
    /// A unified diff of what the call changed in the workspace.
    pub diff: Option<String>,
}

/// Whether a result is all that was asked for. A model is told what is missing, and a workflow's
/// step fails.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Extent {
    #[default]
    Whole,
    /// With a clause that says what is missing, such as "only the first 8 MiB were read".
    Partial(String),
}

impl Output {
    pub fn trusted(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }

    pub fn untrusted(text: impl Into<String>) -> Self {
        Self {
            untrusted: true,
            ..Self::trusted(text)
        }
    }
}

/// The model reads these, so each says what to do next.
#[derive(Clone, Debug, PartialEq)]
pub enum ToolError {
    /// It is known to have changed nothing.
    Failed(Output),
    /// It may or may not have taken effect.
    Unknown(Output),
}

impl ToolError {
    /// A failure told in our own words.
    pub fn failed(text: impl Into<String>) -> Self {
        Self::Failed(Output::trusted(text))
    }

    /// An unknown outcome told in our own words.
    pub fn unknown(why: impl Into<String>) -> Self {
        Self::Unknown(Output::trusted(why))
    }
}

/// The spec of a tool whose arguments parse into `T`. Doc comments on fields describe them.
pub fn spec_for<T: JsonSchema>(name: &str, description: &str) -> ToolSpec {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema.remove("description");
    if schema.get("properties").is_none() {
        schema.insert("properties".to_owned(), serde_json::json!({}));
    }
    ToolSpec {
        name: name.to_owned(),
        description: description.to_owned(),
        parameters: schema.to_value(),
    }
}

/// What the config file alone says about a tool that an agent could have.
#[derive(Clone, Debug, PartialEq)]
pub struct Offer {
    pub name: String,
    pub effect: Effect,
    pub reach: Reach,
    /// One of the agent's keys brings it, so it need not be listed.
    pub implied: bool,
}

impl Offer {
    pub fn new(name: &str, effect: Effect, reach: Reach) -> Self {
        Self {
            name: name.to_owned(),
            effect,
            reach,
            implied: false,
        }
    }
}
