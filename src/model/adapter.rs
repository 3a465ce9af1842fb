//! The part of a model call that is the same for every protocol.

use std::collections::HashMap;
use std::marker::PhantomData;

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use futures_util::TryStreamExt;
use nightdesk_triggers::support::json;
use serde_json::{Map, Value, json};

use super::endpoint::{self, Endpoint};
use super::events::Events;
use super::exchange::{Exchange, Profile};
use super::wire::{Assembler, Wire};
use super::{Message, Model, ModelError, Reply, Request, ToolSpec, ToolUse, failure};

pub struct Adapter<W> {
    endpoint: Endpoint,
    profile: Profile,
    wire: PhantomData<fn() -> W>,
}

impl<W: Wire> Adapter<W> {
    pub fn new(endpoint: Endpoint, profile: Profile) -> Self {
        Self {
            endpoint,
            profile,
            wire: PhantomData,
        }
    }

    async fn assemble(&self, mut events: Events<'_>) -> Result<Value, ModelError> {
        let (mut assembler, mut has_begun) = (W::Assembler::default(), false);
        let broken = loop {
            let data = match events.try_next().await {
                Ok(Some(data)) => data,
                ended => break ended.err(),
            };
            let is_end = data.trim() == "[DONE]"
                || match self.endpoint.parse(&data, json::parse) {
                    Ok(event) => assembler.add(event).is_break(),
                    Err(ModelError::Unavailable { message, .. }) if has_begun => {
                        return Err(ModelError::Interrupted(message));
                    }
                    Err(error) => return Err(error),
                };
            if is_end {
                endpoint::drain(events).await;
                break None;
            }
            has_begun = true;
        };
        assembler
            .finish()
            .ok_or_else(|| broken.unwrap_or_else(failure::cut_short))
    }
}

#[async_trait]
impl<W: Wire> Model for Adapter<W> {
    async fn reply(&self, request: &Request<'_>) -> Result<Reply, ModelError> {
        let exchange = Exchange {
            profile: &self.profile,
            request,
        };
        let mut options = W::options(&exchange);
        overlay(&mut options, &self.profile.request);
        let body = endpoint::body(W::conversation(&exchange), options)?;
        let incoming = self.endpoint.post(body).await?;
        let answer = if incoming.is_stream() {
            self.assemble(incoming.events()).await?
        } else {
            incoming.json(json::parse).await?
        };
        W::read(&exchange, answer).map(|draft| exchange.conclude(draft))
    }

    async fn probe(&self) -> Result<()> {
        // Some servers answer a plain question, yet refuse any request that has tools.
        let tool = ToolSpec {
            name: "nothing".to_owned(),
            description: "Does nothing.".to_owned(),
            parameters: json!({"type": "object", "properties": {}}),
        };
        let request = Request {
            instructions: "You are being checked.",
            tools: &[tool],
            messages: &[Message::user("Answer with the one word: ready")],
            tool_use: ToolUse::Allowed,
            output: None,
            max_output: self.profile.max_output,
            stable_from: 0,
            media: &HashMap::new(),
        };
        self.reply(&request).await.map(drop).map_err(|error| {
            let advice = match error {
                ModelError::Account(_) => "; check `api_key` and the account's balance",
                ModelError::TooLong(_) => "; lower `max_output`",
                ModelError::Unavailable { .. } => "; is the server running and ready?",
                ModelError::Interrupted(_) | ModelError::Rejected(_) => "",
            };
            anyhow!("{error}{advice}")
        })
    }
}

/// Tables are merged, so that the operator's `text.verbosity` does not remove our `text.format`.
fn overlay(base: &mut Value, fields: &Map<String, Value>) {
    let Some(base) = base.as_object_mut() else {
        return;
    };
    for (name, value) in fields {
        match (base.get_mut(name), value) {
            (Some(inner @ Value::Object(_)), Value::Object(fields)) => overlay(inner, fields),
            _ => drop(base.insert(name.clone(), value.clone())),
        }
    }
}
