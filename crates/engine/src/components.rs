//! The config in force, with its edges connected.

use std::collections::BTreeMap;
use std::sync::Arc;

use nightdesk_core::{job::ToolInfo, policy::Policy};
use nightdesk_host::{
    channel::Channel,
    files::{Checker, Files},
    forge::Forge,
    headers::Variables,
    model::Model,
    tool::{Tool, Toolset},
};
use tokio::sync::watch;

/// A reload replaces it whole.
#[derive(Clone)]
pub struct Components {
    pub policy: Arc<Policy>,
    pub agents: BTreeMap<String, AgentTools>,
    pub models: BTreeMap<String, Arc<dyn Model>>,
    pub channels: BTreeMap<String, Arc<dyn Channel>>,
    /// By trigger, for its precheck.
    pub variables: BTreeMap<String, Variables>,
    pub forge: Arc<dyn Forge>,
    pub files: Arc<dyn Files>,
}

/// Always gives the components of the latest reload.
#[derive(Clone)]
pub struct Reloads(pub watch::Receiver<Arc<Components>>);

impl Reloads {
    pub fn latest(&self) -> Arc<Components> {
        self.0.borrow().clone()
    }
}

#[derive(Clone)]
pub struct AgentTools {
    pub toolsets: Vec<Arc<dyn Toolset>>,
    pub checker: Arc<dyn Checker>,
}

impl Components {
    /// The tools that the agent is granted, and why some are out of reach, if any are.
    pub async fn tools(&self, agent: &str) -> (Vec<Arc<dyn Tool>>, Option<anyhow::Error>) {
        let (mut tools, mut error) = (Vec::new(), None);
        for toolset in self
            .agents
            .get(agent)
            .iter()
            .flat_map(|agent| &agent.toolsets)
        {
            match toolset.tools().await {
                Ok(family) => tools.extend(family),
                Err(cause) => error = error.or(Some(cause)),
            }
        }
        let policy = self.policy.agents.get(agent);
        tools.retain(|tool| policy.is_some_and(|it| it.gate.grants(&tool.spec().name)));
        (tools, error)
    }

    pub fn describe(tool: &Arc<dyn Tool>) -> ToolInfo {
        ToolInfo {
            spec: tool.spec().clone(),
            policy: tool.policy(),
            is_deferred: tool.is_deferred(),
            answers_sender: tool.answers_sender(),
        }
    }
}
