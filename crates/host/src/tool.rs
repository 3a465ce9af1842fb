//! What a tool is. It states what it does; the gate decides whether it may.

use std::sync::Arc;

use async_trait::async_trait;
use nightdesk_core::event::Event;
use nightdesk_core::id::RunId;
use nightdesk_core::model::ToolSpec;
use nightdesk_core::run::Audience;
use nightdesk_core::tool::{Briefing, Output, Reader, Resumption, ToolError, ToolPolicy};
use nightdesk_core::usage::Usage;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::workspace::Workspace;

/// The gate checks arguments against the spec, asks for approval, enforces the time-out, masks
/// secrets and cuts long output. A cancelled call's future is dropped.
#[async_trait]
pub trait Tool: Send + Sync {
    fn spec(&self) -> &ToolSpec;

    fn policy(&self) -> ToolPolicy;

    /// Whether its spec is left out of the prompt, for the model to look up.
    fn is_deferred(&self) -> bool {
        false
    }

    /// Whether the event's sender sees what a call does.
    fn answers_sender(&self) -> bool {
        false
    }

    async fn call(&self, call: Call<'_>) -> Result<Output, ToolError>;

    /// Goes on with a call that stopped with [`ToolError::Input`].
    async fn resume(&self, _call: Call<'_>, _with: &Resumption) -> Result<Output, ToolError> {
        Err(ToolError::unknown(
            "the tool changed in the middle of the call",
        ))
    }
}

/// A family of tools, as one agent has them. An error that holds a `LoginNeeded` makes runs wait.
#[async_trait]
pub trait Toolset: Send + Sync {
    /// Called for each turn that uses tools, so it must be cheap.
    async fn tools(&self) -> anyhow::Result<Vec<Arc<dyn Tool>>>;

    /// Runs before a run's first model call, and again if a crash came before that was recorded.
    async fn prepare(&self, _run: &RunContext, _task: &str) -> anyhow::Result<Briefing> {
        Ok(Briefing::default())
    }

    /// Whether an error of [`Self::prepare`] says that a service is away, and may come back.
    fn is_outage(&self, _error: &anyhow::Error) -> bool {
        false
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
