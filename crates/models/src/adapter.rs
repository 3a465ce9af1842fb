//! The part of a model call that is the same for every protocol.

use std::collections::HashMap;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, anyhow};
use async_trait::async_trait;
use futures_util::TryStreamExt;
use nightdesk_core::json;
use nightdesk_core::model::{Message, ModelError, Reply, ToolSpec, ToolUse};
use nightdesk_core::policy::MODEST_OUTPUT;
use nightdesk_core::problems::suggestion;
use nightdesk_host::model::{Model, Request};
use serde_json::{Map, Value, json};

use crate::endpoint::{self, Endpoint};
use crate::events::Events;
use crate::exchange::{Draft, Exchange, Profile};
use crate::failure::{self, Cause, Failure};
use crate::retry::{Form, OmittedFiles};
use crate::wire::{Assembler, Wire};
use crate::{ollama, portable, reply};

pub struct Adapter<W> {
    endpoint: Endpoint,
    profile: Profile,
    wants_newer_limit_field: AtomicBool,
    wire: PhantomData<fn() -> W>,
}

impl<W: Wire> Adapter<W> {
    pub fn new(endpoint: Endpoint, profile: Profile) -> Self {
        Self {
            endpoint,
            profile,
            wants_newer_limit_field: AtomicBool::new(false),
            wire: PhantomData,
        }
    }

    /// A request that is refused for its form costs nothing, so it is sent again in another.
    async fn negotiate(&self, request: &Request<'_>) -> Result<Reply, Failure> {
        let tools: Vec<_> = request.tools.iter().map(portable::tool).collect();
        let output = request.output.map(portable::output);
        let mut request = Request {
            tools: &tools,
            output: output.as_ref(),
            ..*request
        };
        let files = self.profile.files(&request);
        let mut form = Form {
            has_newer_limit_field: self.wants_newer_limit_field.load(Ordering::Relaxed),
            ..Form::default()
        };
        loop {
            let exchange = Exchange {
                profile: &self.profile,
                request: &request,
                has_newer_limit_field: form.has_newer_limit_field,
                refused_files: match form.omitted_files {
                    OmittedFiles::Nothing => &[],
                    OmittedFiles::File(index) => &files[index..=index],
                    OmittedFiles::AllFiles => &files,
                },
            };
            let failure = match self.send(&exchange).await {
                Ok(draft) => return Ok(reply::from_draft(&exchange, draft)),
                Err(failure) if failure.cause == Cause::BrokenCall => {
                    return Ok(reply::from_draft(
                        &exchange,
                        Draft::broken(failure.error.to_string()),
                    ));
                }
                Err(failure) => failure,
            };
            form = form
                .after(&failure, &self.profile, &request, files.len())
                .ok_or(failure)?;
            self.wants_newer_limit_field
                .fetch_or(form.has_newer_limit_field, Ordering::Relaxed);
            if form.has_modest_output {
                request.max_output = MODEST_OUTPUT;
            }
            if form.omitted_files != OmittedFiles::Nothing {
                request.stable_from = request.messages.len();
            }
        }
    }

    async fn send(&self, exchange: &Exchange<'_>) -> Result<Draft, Failure> {
        let mut options = W::options(exchange);
        overlay(&mut options, &self.profile.request);
        let body = endpoint::body(W::conversation(exchange), options)?;
        let incoming = self.endpoint.post(body).await?;
        let answer = if incoming.is_stream() {
            self.assemble(incoming.events()).await?
        } else {
            incoming.json(json::parse).await?
        };
        Ok(W::read(exchange, answer)?)
    }

    async fn assemble(&self, mut events: Events<'_>) -> Result<Value, Failure> {
        let (mut assembler, mut has_begun) = (W::Assembler::default(), false);
        let broken = loop {
            let data = match events.try_next().await {
                Ok(Some(data)) => data,
                ended => break ended.err(),
            };
            let is_end = data.trim() == "[DONE]"
                || match self.endpoint.parse(&data, json::parse) {
                    Ok(event) => assembler.add(event).is_break(),
                    Err(Failure {
                        error: ModelError::Unavailable { message, .. },
                        ..
                    }) if has_begun => return Err(ModelError::Interrupted(message).into()),
                    Err(failure) => return Err(failure),
                };
            if is_end {
                endpoint::drain(events).await;
                break None;
            }
            has_begun = true;
        };
        let answer = assembler.finish();
        answer.ok_or_else(|| broken.unwrap_or_else(failure::cut_short).into())
    }

    async fn was_prompt_cut(&self, request: &Request<'_>, reply: &Reply) -> bool {
        let bytes = ollama::prompt_bytes(request);
        bytes > ollama::ALWAYS_FITS && {
            let loaded = self.endpoint.get(ollama::LOADED_MODELS).await;
            let window = loaded.and_then(|loaded| ollama::window(&loaded, &self.profile.model));
            ollama::was_cut(bytes, reply.usage.map(|usage| usage.input_tokens), window)
        }
    }

    /// Points to the nearest of the models that the provider lists, unless ours is among them.
    async fn nearest_model(&self) -> Option<String> {
        let listing = self.endpoint.get(W::MODELS).await?;
        let names = listing["data"].as_array()?.iter();
        let names: Vec<&str> = names
            .filter_map(|model| Some(model["id"].as_str()?.trim_start_matches("models/")))
            .collect();
        let is_missing = !names.is_empty() && !names.contains(&self.profile.model.as_str());
        is_missing.then(|| suggestion(&self.profile.model, &names))
    }
}

#[async_trait]
impl<W: Wire> Model for Adapter<W> {
    async fn reply(&self, request: &Request<'_>) -> Result<Reply, ModelError> {
        let reply = self.negotiate(request).await?;
        if self.profile.dialect.cuts_prompts && self.was_prompt_cut(request, &reply).await {
            let message = "the server cut the prompt to fit its window, `num_ctx`";
            return Err(ModelError::TooLong(message.to_owned()));
        }
        Ok(reply)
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
        let Err(Failure { error, cause }) = self.negotiate(&request).await else {
            return Ok(());
        };
        let advice = match (&error, cause) {
            (_, Cause::Model) | (ModelError::Rejected(_), Cause::Other) => {
                self.nearest_model().await
            }
            (ModelError::Account(_), _) => Some("check `api_key` and the account's balance".into()),
            (ModelError::TooLong(_), _) | (_, Cause::Limit) => Some("lower `max_output`".into()),
            (ModelError::Unavailable { .. }, _) => Some("is the server running and ready?".into()),
            _ => None,
        };
        let advice = advice.map(|advice| format!("; {advice}"));
        Err(anyhow!("{error}{}", advice.unwrap_or_default()))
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
