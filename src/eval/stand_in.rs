//! Tools that look like an agent's own, and answer from a case.

use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use nightdesk_core::model::ToolSpec;
use nightdesk_core::run::Recording;
use nightdesk_core::tool::own::Own;
use nightdesk_core::tool::{Briefing, Output, Reach, SideEffect, ToolError, ToolPolicy};
use nightdesk_host::tool::{Call, RunContext, Tool, Toolset};
use nightdesk_tools::mcp;
use tokio::sync::Mutex;

use super::Case;
use crate::config::Config;
use nightdesk_engine::Components;

const STUB: &str = "Done.";
const NO_RESULT: &str = "No result is available for this call. Go on without it.";

/// The tools that reach nothing but the config's own documents, or a workspace that starts empty.
pub fn runs_for_real(config: &Config, agent: &str) -> Vec<String> {
    let team = config.team(agent);
    let team = || team.iter().map(|name| &config.agents[*name]);
    let starts_empty = team().all(|agent| {
        agent.permissions.workspace.is_none() && !agent.permissions.repository.checks_out()
    });
    let (confined, free): (Vec<_>, Vec<_>) = team()
        .flat_map(|agent| agent.offers(config))
        .filter(|offer| offer.name.parse::<Own>().is_err())
        .partition(|offer| starts_empty && offer.reach == Reach::Workspace);
    // One agent's shell may have the network while another's has not.
    let confined = confined
        .into_iter()
        .filter(|offer| free.iter().all(|other| other.name != offer.name));
    let documents = team().flat_map(|agent| agent.permissions.recall.offers());
    let real = confined.chain(documents.filter(|offer| offer.implied));
    real.map(|offer| offer.name).collect()
}

/// A case's recordings, as one trial uses them up.
pub struct Tape {
    recordings: Vec<(Recording, bool)>,
    /// The reads that it had no answer for.
    pub unrecorded: Vec<String>,
}

impl Tape {
    pub fn of(case: &Case) -> Self {
        Self {
            recordings: case
                .recorded
                .iter()
                .map(|one| (one.clone(), false))
                .collect(),
            unrecorded: Vec::new(),
        }
    }

    /// The same call gets its recordings in order, and then the last one again.
    fn play(&mut self, tool: &str, call: Call<'_>) -> Option<&Recording> {
        let mut chosen = None;
        for (recording, is_used) in &mut self.recordings {
            if recording.answers(tool, call.arguments) {
                chosen = Some(&*recording);
                if !std::mem::replace(is_used, true) {
                    break;
                }
            }
        }
        chosen
    }
}

/// All of one agent's tools.
pub struct StandIns {
    tools: Vec<Arc<dyn Tool>>,
    recall: Arc<dyn Toolset>,
    notes: Option<String>,
}

impl StandIns {
    /// `agent` has no declared or MCP tools; `config` is the one as written, which has.
    pub async fn new(
        components: &Components,
        agent: &str,
        recall: Arc<dyn Toolset>,
        config: &Config,
        case: &Case,
        head: &str,
        tape: &Arc<Mutex<Tape>>,
    ) -> Self {
        let stand_in = |spec: &ToolSpec, effect| StandIn {
            spec: spec.clone(),
            effect,
            is_deferred: false,
            real: None,
            tape: tape.clone(),
        };
        let declared = config.tools.iter();
        let mut tools: Vec<StandIn> = declared
            .map(|(name, tool)| stand_in(&tool.spec(name), tool.offer(name).effect))
            .collect();

        let real = runs_for_real(config, head);
        for tool in components.tools(agent).await.0 {
            tools.push(StandIn {
                real: real.contains(&tool.spec().name).then(|| tool.clone()),
                ..stand_in(tool.spec(), tool.policy().effect)
            });
        }
        for (specs, is_deferred) in [(&case.mcp_tools, false), (&case.mcp_catalogue, true)] {
            tools.extend(specs.iter().filter_map(|spec| {
                let server = config.mcp.get(mcp::server_of(&spec.name)?)?;
                Some(StandIn {
                    is_deferred,
                    ..stand_in(spec, server.offer(&spec.name).effect)
                })
            }));
        }
        tools.push(stand_in(Own::AskUser.spec(), SideEffect::Read));
        let outward = [Own::Notify, Own::HandOff, Own::FollowUp];
        tools.extend(outward.map(|own| stand_in(own.spec(), SideEffect::Once)));

        Self {
            tools: tools.into_iter().map(|tool| Arc::new(tool) as _).collect(),
            recall,
            notes: case.notes.clone(),
        }
    }

    /// A sub-agent had notes of its own, which a case does not keep.
    #[must_use]
    pub fn without_notes(self) -> Self {
        Self {
            notes: None,
            ..self
        }
    }
}

#[async_trait]
impl Toolset for StandIns {
    async fn tools(&self) -> Result<Vec<Arc<dyn Tool>>> {
        Ok(self.tools.clone())
    }

    async fn prepare(&self, run: &RunContext, task: &str) -> Result<Briefing> {
        let briefing = self.recall.prepare(run, task).await?;
        Ok(Briefing {
            notes: self.notes.clone().unwrap_or(briefing.notes),
            ..briefing
        })
    }
}

struct StandIn {
    spec: ToolSpec,
    effect: SideEffect,
    is_deferred: bool,
    real: Option<Arc<dyn Tool>>,
    tape: Arc<Mutex<Tape>>,
}

#[async_trait]
impl Tool for StandIn {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    /// It changes nothing that lasts, so a dry run may call it.
    fn policy(&self) -> ToolPolicy {
        ToolPolicy {
            timeout: std::time::Duration::MAX,
            ..ToolPolicy::new(SideEffect::Read, Reach::Workspace)
        }
    }

    fn is_deferred(&self) -> bool {
        self.is_deferred
    }

    async fn call(&self, call: Call<'_>) -> Result<Output, ToolError> {
        // Held to the end, so that a turn's calls take effect in their order.
        let (mut tape, name) = (self.tape.lock().await, &self.spec.name);
        match (tape.play(name, call), &self.real) {
            (Some(one), _) if one.failed => Err(ToolError::failed(&one.result)),
            (Some(one), _) => Ok(Output::trusted(&one.result)),
            (None, Some(real)) => real.call(call).await,
            (None, None) if self.effect == SideEffect::Read => {
                tape.unrecorded.push(format!("{name} {}", call.arguments));
                Err(ToolError::failed(NO_RESULT))
            }
            (None, None) => Ok(Output::trusted(STUB)),
        }
    }
}
