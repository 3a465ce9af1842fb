//! One model call: choose the model, reserve the cost, call, and record what came of it.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use bytes::Bytes;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use nightdesk_triggers::support::Secrets;

use super::budget::{Purse, day_of};
use super::interrupt::BRIEF;
use super::outage::{Failure, Outage};
use super::session::{Flow, Halt, Session, millis_since};
use crate::desk::keys;
use crate::model::{Message, ModelConfig, ModelError, Reply, Request, Turn};
use crate::outbox::alerts::Alert;
use crate::run::{Ending, Purpose, Record, Setback};
use crate::store::{Key, Op, StoreError};
use crate::usage::Usage;

const LONGEST_BACKOFF: Duration = Duration::from_mins(1);
const LONGEST_PAUSE_CHECK: Duration = Duration::from_mins(5);

impl Session {
    pub(super) async fn ask(&mut self, purpose: Purpose) -> Flow {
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
        let connect = || config?.connect(&self.desk.site).ok();
        let model = parts.models.get(name).cloned().or_else(connect);
        let (Some(config), Some(model)) = (config, model) else {
            self.decide(Ending::failed("its agent no longer has a model"));
            return Ok(());
        };
        let reserved = priced(
            config,
            self.state.prompt(purpose).estimated_tokens,
            config.max_output(),
        );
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
            output: prompt.output,
            max_output: config.max_output(),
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
                Setback::OutOfTime,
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

    fn purse(&self, at: Timestamp) -> Purse<'_> {
        Purse {
            agent: &self.row.agent,
            above: &self.state.lineage.payers,
            at,
        }
    }

    /// False if the call cannot be made now.
    async fn reserve(&mut self, asking: Record, cost: Usage) -> Flow<bool> {
        let (left, limits) = (self.state.allowance(), self.state.attempt.limits);
        if let Some(limit) = limits
            .usd
            .filter(|_| left.usd.is_some_and(|left| cost.usd > left))
        {
            let reason = format!(
                "it reached its dollar limit of {limit}: the next call could cost {}",
                cost.usd
            );
            self.decide(Ending::failed(reason));
            return Ok(false);
        }
        if cost.tokens() > left.tokens {
            let reason = format!(
                "it reached its limit of {} tokens: the next call could take {}",
                limits.tokens,
                cost.tokens()
            );
            self.exhaust(Ending::failed(reason));
            return Ok(false);
        }
        let now = self.desk.now();
        let reservation = self.purse(now).reserve(&self.parts.config, cost);
        match self.commit_at(now, Some(asking), reservation).await {
            Err(StoreError::OverLimit(budget)) => {
                self.await_budget(&budget, cost, now).await.map(|()| false)
            }
            reserved => Ok(reserved.map(|()| true)?),
        }
    }

    async fn await_budget(&mut self, budget: &Key, cost: Usage, now: Timestamp) -> Flow {
        self.save().await?;
        let Some(short) = self
            .purse(now)
            .shortfall(&*self.desk.store, &self.parts.config, budget)
            .await?
        else {
            return Ok(());
        };
        let (needed, agent) = (short.unit.of(cost), &short.agent);
        let budget = format!(
            "the daily budget of `{agent}` ({})",
            short.unit.describe(short.limit)
        );
        if needed > short.limit {
            self.decide(Ending::failed(format!(
                "one call could take {}, which is more than {budget}",
                short.unit.describe(needed)
            )));
            return Ok(());
        }
        if short.spent + needed <= short.limit {
            let soon = now + Duration::from_secs(2).mul_f64(self.desk.ids.jitter());
            return self
                .park(
                    Some(soon),
                    None,
                    format!("other runs have reserved {budget}"),
                    [],
                )
                .await;
        }
        let day = day_of(now);
        let tomorrow = day
            .tomorrow()
            .and_then(|day| TimeZone::UTC.to_timestamp(day.into()))
            .ok();
        let text = format!(
            "Runs wait until midnight UTC, as {budget} is spent. Raise it and reload to go on sooner."
        );
        Alert::new(
            format!("budget {agent} {day} {}", short.limit),
            format!("The budget of {agent} is spent"),
            text,
        )
        .raise_once(&self.desk, tomorrow)
        .await?;
        self.park(
            tomorrow,
            Some(keys::config_changed()),
            format!("{budget} is spent"),
            [],
        )
        .await
    }

    async fn await_model(&mut self, model: &str, paused: &[Outage]) -> Flow {
        let (Some(first), now) = (paused.first(), self.desk.now()) else {
            return Ok(());
        };
        if self.state.attempt.outages == 0 {
            self.set_back(Setback::Outage, &first.error, Usage::default(), None, 0);
        }
        // The longer the outage, the less often a waiting run looks; recovery wakes them all.
        let age: Duration = now
            .duration_since(first.since)
            .try_into()
            .unwrap_or_default();
        let probe_at = paused
            .iter()
            .map(|outage| outage.probe_at)
            .min()
            .unwrap_or(now);
        let until =
            probe_at.max(now + age.min(LONGEST_PAUSE_CHECK).mul_f64(self.desk.ids.jitter()));
        let (signal, reason) = (
            keys::model_is_back(model),
            format!("the model is paused: {}", first.error),
        );
        let flow = self
            .park(Some(until), Some(signal.clone()), reason, [])
            .await;
        if matches!(flow, Err(Halt::Parked(_))) && self.desk.outages.paused(model).is_none() {
            self.desk.commit([Op::Signal(signal)]).await?;
        }
        flow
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
        mask_turn(&self.desk.site.secrets, &mut reply.turn);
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

    async fn take_failure(
        &mut self,
        name: &str,
        has_fallback: bool,
        error: ModelError,
        began: Timestamp,
        millis: u64,
    ) -> Flow {
        let (text, nothing) = (format!("models.{name}: {error}"), Usage::default());
        let reserved = self
            .state
            .asking
            .as_ref()
            .map_or(nothing, |asking| asking.usage);
        let (billed, retry_after) = match &error {
            ModelError::TooLong(_) | ModelError::Rejected(_) => {
                let setback = if matches!(error, ModelError::TooLong(_)) {
                    Setback::TooLong
                } else {
                    Setback::Rejected
                };
                self.set_back(setback, &text, nothing, None, millis);
                return Ok(());
            }
            ModelError::Unavailable { retry_after, .. } => (nothing, *retry_after),
            ModelError::Interrupted(_) => (reserved, None),
            ModelError::Account(_) => (nothing, None),
        };
        let failure = Failure {
            began,
            error: text,
            retry_after,
            needs_person: matches!(error, ModelError::Account(_)),
        };
        let now = self.desk.now();
        let outage = self.desk.outages.failed(name, &failure, now);
        let backoff =
            Duration::from_secs(1 << self.state.attempt.outages.min(6)).min(LONGEST_BACKOFF);
        let wait = backoff
            .mul_f64(self.desk.ids.jitter())
            .max(retry_after.unwrap_or_default());
        let is_up_to_the_pause = failure.needs_person || (has_fallback && outage.is_paused());
        // An outage is not the run's working time.
        self.set_back(
            Setback::Outage,
            &failure.error,
            billed,
            (!is_up_to_the_pause).then(|| now + wait),
            0,
        );
        if outage.is_lasting() {
            self.save().await?;
            let meanwhile = if has_fallback {
                "Its fallback takes over."
            } else {
                "Its runs wait for up to a day."
            };
            let text = format!("The model `{name}` is paused: {error}\n\n{meanwhile}");
            Alert::new(
                format!("model {name}"),
                format!("The model {name} is paused"),
                text,
            )
            .raise_once(&self.desk, None)
            .await?;
        }
        Ok(())
    }

    /// The provider may have billed it, so the reservation counts as spent.
    pub(super) fn write_off(&mut self) {
        let reserved = self
            .state
            .asking
            .as_ref()
            .map(|asking| asking.usage)
            .unwrap_or_default();
        self.set_back(Setback::Lost, "the call was broken off", reserved, None, 0);
    }

    fn set_back(
        &mut self,
        setback: Setback,
        error: &str,
        usage: Usage,
        retry_at: Option<Timestamp>,
        millis: u64,
    ) {
        self.settle(usage);
        self.record(Record::ModelFailed {
            setback,
            error: self.mask(error),
            usage,
            retry_at,
            millis,
        });
    }

    fn settle(&mut self, used: Usage) {
        let ops = self
            .state
            .asking
            .as_ref()
            .map(|asking| self.purse(asking.at).settle(asking.usage, used));
        self.stage(ops.unwrap_or_default());
    }
}

/// A model is never told a secret, but it may have guessed or decoded one.
fn mask_turn(secrets: &Secrets, turn: &mut Turn) {
    secrets.mask_in_place(&mut turn.text);
    for call in &mut turn.calls {
        secrets.mask_json(&mut call.arguments);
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
