//! One model call: choose the model, reserve the cost, call, and record what came of it.

use std::collections::HashMap;
use std::time::Instant;

use bytes::Bytes;
use nightdesk_core::keys;
use nightdesk_core::model::{Message, Reply, Turn};
use nightdesk_core::run::{Ending, ModelFailure, Purpose, Record};
use nightdesk_core::secrets::Secrets;
use nightdesk_core::store::{Op, StoreError};
use nightdesk_core::tool::own::Own;
use nightdesk_core::usage::Usage;
use nightdesk_host::model::Request;
use nightdesk_models::ModelConfig;

use super::interrupt::BRIEF;
use super::session::{Flow, Session, millis_since};
use crate::outbox::alerts::Alert;

impl Session {
    pub(super) async fn ask(&mut self, purpose: Purpose) -> Flow {
        if let Err(error) = self.save_cut_texts().await {
            self.decide(Ending::failed(format!("{error:#}")));
            return Ok(());
        }
        let (parts, now) = (self.parts.clone(), self.desk.now());
        let first = self.model_name().unwrap_or_default().to_owned();
        let chain = parts.config.model_chain(&first);
        let mut paused = Vec::new();
        let is_open = |name: &&&str| {
            self.desk
                .outages
                .admit(name, now)
                .map_err(|outage| paused.push(outage))
                .is_ok()
        };
        let Some(name) = chain.iter().find(is_open).copied() else {
            return self.await_model(chain[0], &paused).await;
        };
        let config = parts.config.models.get(name);
        // A fork may ask a model that no agent uses.
        let connect = || config?.connect(&self.desk.environment).ok();
        let model = parts.models.get(name).cloned().or_else(connect);
        let (Some(config), Some(model)) = (config, model) else {
            self.decide(Ending::failed("its agent no longer has a model"));
            return Ok(());
        };
        let input = self.state.prompt(purpose).estimated_tokens;
        let room = self.state.attempt.limits.room(self.state.allowance());
        let max_output = config.max_output_within(input, room.tokens, room.usd);
        let reserved = priced(config, input, max_output);
        let asking = Record::Asking {
            model: name.to_owned(),
            purpose,
            reserved,
            fallback: paused.first().map(|outage| outage.error.clone()),
        };
        let media = self.media(config).await?;
        if !self.reserve(asking, reserved).await? {
            return Ok(());
        }

        let (started, prompt) = (Instant::now(), self.state.prompt(purpose));
        let setup = self.state.setup.as_ref();
        let request = Request {
            instructions: setup.map_or("", |setup| &setup.instructions),
            tools: setup.map_or(&[], |setup| &setup.tools),
            messages: &prompt.messages,
            tool_use: prompt.tool_use,
            output: prompt.output.as_deref(),
            max_output,
            stable_from: prompt.stable_from,
            media: &media,
        };
        let reply = tokio::time::timeout(self.state.time_left(), model.reply(&request));
        let (outcome, millis) = (
            self.interrupts.race(BRIEF, reply).await,
            millis_since(started),
        );
        match outcome {
            None => self.write_off(),
            Some(Err(_)) => self.set_back(
                ModelFailure::OutOfTime,
                "the run's working time ran out",
                reserved,
                None,
                millis,
            ),
            Some(Ok(Ok(reply))) => self.take_reply(name, config, reply, millis).await?,
            Some(Ok(Err(error))) => {
                self.take_failure(name, chain.last() != Some(&name), error, now, millis)
                    .await?
            }
        }
        Ok(())
    }

    async fn media(&self, model: &ModelConfig) -> Result<HashMap<String, Bytes>, StoreError> {
        let mut wanted = Vec::new();
        for message in self.state.conversation.messages() {
            match message {
                Message::User(content) => wanted.extend(&content.media),
                Message::Results(results) => {
                    wanted.extend(results.iter().flat_map(|result| &result.content.media))
                }
                Message::Assistant(_) => {}
            }
        }
        wanted.retain(|file| model.takes(&file.media_type));
        let mut media = HashMap::new();
        for file in wanted {
            // A result's blob may still be unsaved.
            let content = match self.staged_blob(&file.blob) {
                None => self.blob(&file.blob).await?,
                staged => staged,
            };
            media.extend(content.map(|content| (file.blob.clone(), content)));
        }
        Ok(media)
    }

    async fn take_reply(
        &mut self,
        name: &str,
        model: &ModelConfig,
        mut reply: Reply,
        millis: u64,
    ) -> Flow {
        let estimate = || {
            let input = self
                .state
                .asking
                .as_ref()
                .map_or(0, |asking| asking.usage.input_tokens);
            let calls = reply
                .turn
                .calls
                .iter()
                .map(|call| call.arguments.to_string().len());
            priced(
                model,
                input,
                (reply.turn.text.len() + calls.sum::<usize>()).div_ceil(3) as u64,
            )
        };
        let usage = reply.usage.unwrap_or_else(estimate);
        mask_turn(&self.desk.environment.secrets, &mut reply.turn);
        self.settle(usage);
        self.record(Record::Replied {
            turn: reply.turn,
            stop: reply.stop,
            usage,
            read_web: reply.read_web,
            millis,
        });
        if self.desk.outages.worked(name) {
            self.stage([Op::Signal(keys::model_is_back(name))]);
            self.save().await?;
            let text = format!("The model `{name}` answers again, and its runs go on.");
            Alert::new(
                format!("model {name}"),
                format!("The model {name} is back"),
                text,
            )
            .recover(&self.desk)
            .await?;
        }
        Ok(())
    }
}

/// A model is never told a secret, but it may have guessed or decoded one.
fn mask_turn(secrets: &Secrets, turn: &mut Turn) {
    secrets.mask_in_place(&mut turn.text);
    for call in &mut turn.calls {
        let unmasked = call.arguments.clone();
        secrets.mask_json(&mut call.arguments);
        // The harness's own tools only pass words on, and those may be masked.
        if call.arguments != unmasked
            && !call.name.parse().is_ok_and(|own: Own| own != Own::UseTool)
        {
            call.fault = Some("they hold a secret, which no call may carry".to_owned());
        }
        call.fault
            .iter_mut()
            .for_each(|fault| secrets.mask_in_place(fault));
    }
    turn.native
        .iter_mut()
        .for_each(|native| secrets.mask_json(&mut native.message));
}

fn priced(model: &ModelConfig, input_tokens: u64, output_tokens: u64) -> Usage {
    let usage = Usage {
        input_tokens,
        output_tokens,
        ..Usage::default()
    };
    Usage {
        usd: model
            .price
            .map(|price| price.of(&usage, 0))
            .unwrap_or_default(),
        ..usage
    }
}
