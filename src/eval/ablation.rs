//! Takes one part of the context away from a model.

use std::sync::Arc;

use async_trait::async_trait;
use nightdesk_core::model::{Content, Message, ModelError, Reply};
use nightdesk_host::model::{Model, Request};
use serde::Serialize;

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
