//! Takes one part of the context away from a model.

use std::sync::Arc;

use async_trait::async_trait;
use nightdesk_config::{AgentConfig, Config};
use nightdesk_core::model::{Content, Message, ModelError, Reply};
use nightdesk_core::run::Recording;
use nightdesk_host::model::{Model, Request};
use nightdesk_tools::recall::{MEMORIES_HEADING, NO_MEMORIES, PASSAGES_HEADING, RECALL};
use serde::Serialize;

use super::Case;

const WITHHELD: &str = "[The result is not shown.]";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, clap::ValueEnum, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Ablation {
    /// The tools' definitions
    Tools,
    /// What the calls gave
    Results,
    /// What the model thought and said on the way to its calls
    Reasoning,
    /// All turns but the latest, and the thread's earlier runs
    History,
    /// The agents' `instructions`
    Instructions,
    /// The list of skills, and the tool that loads them
    Skills,
    /// The memories that were preloaded or recalled
    Memory,
    /// The passages that were preloaded, and the tool that searches for them
    Knowledge,
    /// The corrections that are marked as examples
    Examples,
}

impl Ablation {
    /// Says why not, if trials without this part would be shown no less, or still be shown some of it.
    pub fn check<'a>(
        self,
        config: &Config,
        cases: impl IntoIterator<Item = &'a Case>,
    ) -> Result<(), &'static str> {
        let mut is_there = false;
        for case in cases {
            let head = config.triggers.get(&case.trigger).map(|it| it.agent());
            let names = head.into_iter().flat_map(|head| config.team(head));
            let team = Vec::from_iter(names.map(|name| &config.agents[name]));
            let mut steps = team.iter().flat_map(|agent| &agent.steps);
            if self == Self::Results && steps.any(|step| step.tool.is_some()) {
                return Err(
                    "a workflow writes its tools' results into its prompts; try other prompts with `--against`",
                );
            }
            is_there |= team.iter().any(|agent| self.is_shown_to(agent, case));
        }
        is_there
            .then_some(())
            .ok_or("no model is shown that part in any of these cases")
    }

    fn is_shown_to(self, agent: &AgentConfig, case: &Case) -> bool {
        let recall = &agent.permissions.recall;
        let has_tools = !agent.permissions.listed().is_empty()
            || !agent.delegates.is_empty()
            || recall.has_knowledge()
            || recall.has_skills();
        let has = |heading| case.notes.as_ref().is_some_and(|it| it.contains(heading));
        agent.model().is_some()
            && match self {
                Self::Tools | Self::Results | Self::Reasoning => has_tools,
                Self::History => has_tools || (!agent.is_single_call && !case.history.is_empty()),
                Self::Instructions => agent.instructions.is_some(),
                Self::Skills => recall.has_skills(),
                Self::Examples => agent.examples > 0,
                Self::Memory => {
                    has(MEMORIES_HEADING) || case.recorded.iter().any(|it| it.tool == RECALL)
                }
                Self::Knowledge => recall.has_knowledge() || has(PASSAGES_HEADING),
            }
    }

    /// For the parts that are gone before a request is made. [`Ablated`] takes the others from it.
    pub(super) fn remove_from(self, config: &mut Config, case: &mut Case) {
        for agent in config.agents.values_mut() {
            match self {
                Self::Instructions => agent.instructions = None,
                Self::Examples => agent.examples = 0,
                Self::Skills => agent.permissions.recall.drop_skills(),
                Self::Knowledge => agent.permissions.recall.drop_knowledge(),
                _ => {}
            }
        }
        let earlier = case.history.iter_mut().flat_map(Message::contents_mut);
        for text in earlier.map(|it| &mut it.text).chain(&mut case.notes) {
            self.remove_preloaded(text);
        }
        match self {
            Self::History => case.history.clear(),
            Self::Memory => {
                case.recorded.retain(|it| it.tool != RECALL);
                case.recorded.push(Recording {
                    tool: RECALL.to_owned(),
                    arguments: None,
                    result: NO_MEMORIES.to_owned(),
                    failed: false,
                    untrusted: false,
                });
            }
            _ => {}
        }
    }

    /// The memories are one paragraph, and the passages are all that follows them.
    fn remove_preloaded(self, text: &mut String) {
        let (start, end) = match self {
            Self::Memory => (text.find(MEMORIES_HEADING), Some("\n\n")),
            Self::Knowledge => (text.find(PASSAGES_HEADING), None),
            _ => return,
        };
        if let Some(start) = start {
            let length = end.and_then(|end| Some(text[start..].find(end)? + end.len()));
            text.drain(start..length.map_or(text.len(), |length| start + length));
            text.truncate(text.trim_end().len());
        }
    }
}

pub struct Ablated {
    pub model: Arc<dyn Model>,
    pub ablation: Ablation,
}

#[async_trait]
impl Model for Ablated {
    async fn reply(&self, request: &Request<'_>) -> Result<Reply, ModelError> {
        let mut messages = request.messages.to_vec();
        for message in &mut messages {
            match (self.ablation, message) {
                (Ablation::Results, Message::Results(results)) => {
                    for result in results {
                        (result.content, result.is_error) = (Content::text(WITHHELD), false);
                    }
                }
                (Ablation::Reasoning, Message::Assistant(turn)) => {
                    turn.native = None;
                    if !turn.calls.is_empty() {
                        turn.text.clear();
                    }
                }
                _ => {}
            }
        }
        let mut request = *request;
        let is_turn = |message: &Message| matches!(message, Message::Assistant(_));
        let turns = (
            messages.iter().position(is_turn),
            messages.iter().rposition(is_turn),
        );
        match (self.ablation, turns) {
            (Ablation::Tools, _) => request.tools = &[],
            (Ablation::History, (Some(first), Some(latest))) if first < latest => {
                messages.drain(first..latest);
                request.stable_from = messages.len();
            }
            _ => {}
        }
        request.messages = &messages;
        // Scored as the agent's failure, a refusal would make the part look priceless.
        self.model
            .reply(&request)
            .await
            .map_err(|error| match error {
                ModelError::Rejected(why) => ModelError::Account(format!(
                    "it refuses requests without {}: {why}",
                    self.ablation
                )),
                other => other,
            })
    }

    async fn probe(&self) -> anyhow::Result<()> {
        self.model.probe().await
    }
}
