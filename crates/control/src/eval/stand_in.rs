//! Tools that look like an agent's own, and answer from a case.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use async_trait::async_trait;
use nightdesk_config::Config;
use nightdesk_core::model::ToolSpec;
use nightdesk_core::run::Recording;
use nightdesk_core::tool::own::Own;
use nightdesk_core::tool::{Briefing, Output, Reach, SideEffect, ToolError, ToolPolicy};
use nightdesk_host::tool::{Call, RunContext, Tool, Toolset};
use nightdesk_tools::mcp;
use nightdesk_tools::sandbox::SHELL;
use tokio::sync::Mutex;

use super::Case;
use super::expect::CallPattern;
use nightdesk_engine::Components;

const STUB: &str = "Done.";
const DENIED: &str = "This call was denied, and did not run. Do not try it again.";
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
    denied: Vec<CallPattern>,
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
            denied: case.expect.denied.clone(),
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
    /// By name, what the tools that they stand in for say of themselves.
    pub policies: BTreeMap<String, ToolPolicy>,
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
        let stand_in = |spec: &ToolSpec, effect, is_untrusted| StandIn {
            spec: spec.clone(),
            policy: ToolPolicy::new(effect, Reach::Outside),
            is_untrusted,
            is_deferred: false,
            real: None,
            tape: tape.clone(),
        };
        let declared = config.tools.iter();
        let mut tools: Vec<StandIn> = declared
            .map(|(name, tool)| {
                stand_in(
                    &tool.spec(name),
                    tool.offer(name).effect,
                    !tool.is_trusted(),
                )
            })
            .collect();

        let real = runs_for_real(config, head);
        let own_words = config.agents[agent].permissions.recall.offers();
        for tool in components.tools(agent).await.0 {
            let (name, policy) = (&tool.spec().name, tool.policy());
            let is_own_words = own_words.iter().any(|offer| offer.name == *name);
            let is_untrusted = policy.reach == Reach::Outside
                && !is_own_words
                && (policy.effect == SideEffect::Read || name == SHELL);
            tools.push(StandIn {
                real: real.contains(name).then(|| tool.clone()),
                policy,
                ..stand_in(tool.spec(), policy.effect, is_untrusted)
            });
        }
        for (specs, is_deferred) in [(&case.mcp_tools, false), (&case.mcp_catalogue, true)] {
            tools.extend(specs.iter().filter_map(|spec| {
                let server = config.mcp.get(mcp::server_of(&spec.name)?)?;
                Some(StandIn {
                    is_deferred,
                    ..stand_in(spec, server.offer(&spec.name).effect, !server.is_trusted())
                })
            }));
        }
        // The gate takes the harness's own tools for harmless, so they have no entry.
        let policies = tools
            .iter()
            .map(|it| (it.spec.name.clone(), it.policy))
            .collect();
        tools.push(stand_in(Own::AskUser.spec(), SideEffect::Read, false));
        let outward = [Own::Notify, Own::HandOff, Own::FollowUp];
        tools.extend(outward.map(|own| stand_in(own.spec(), SideEffect::Once, false)));

        Self {
            tools: tools.into_iter().map(|tool| Arc::new(tool) as _).collect(),
            recall,
            notes: case.notes.clone(),
            policies,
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
    policy: ToolPolicy,
    /// Its results may be a stranger's text.
    is_untrusted: bool,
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
        let is_denied = tape
            .denied
            .iter()
            .any(|it| it.describes(name, call.arguments));
        let output = |text: &str, untrusted: bool| Output {
            untrusted: untrusted || self.is_untrusted,
            ..Output::trusted(text)
        };
        match (tape.play(name, call), &self.real) {
            (Some(one), _) if one.failed && is_denied => Err(ToolError::failed(&one.result)),
            _ if is_denied => Err(ToolError::failed(DENIED)),
            (Some(one), _) if one.failed => {
                Err(ToolError::Failed(output(&one.result, one.untrusted)))
            }
            (Some(one), _) => Ok(output(&one.result, one.untrusted)),
            (None, Some(real)) => real.call(call).await,
            (None, None) if self.policy.effect == SideEffect::Read => {
                tape.unrecorded.push(format!("{name} {}", call.arguments));
                Err(ToolError::failed(NO_RESULT))
            }
            (None, None) => Ok(output(STUB, false)),
        }
    }
}
