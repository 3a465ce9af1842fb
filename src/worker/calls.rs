//! Takes a turn's calls through the gate. Reads and sub-agents run side by side, the rest in order.

use std::sync::Arc;
use std::time::Instant;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use jiff::Timestamp;
use nightdesk_triggers::support::Period;
use serde_json::json;

use super::hooks::Hook;
use super::interrupt::BRIEF;
use super::session::{Flow, Session, millis_since};
use crate::desk::Agent;
use crate::run::{Errand, Fate, Record, Slot, Stage, Subject};
use crate::tools::gate::{Callee, is_named};
use crate::tools::own::Own;
use crate::tools::{Call, Conduct, Effect, OnUnknown, Tool, ToolError};

pub(super) const DRY_RESULT: &str =
    "This is a dry run, so the call was not made. Go on as if it had worked.";

/// What stands between an admitted call and its start.
enum Hurdle {
    Review(String),
    Approval(String),
    Window(Timestamp),
}

impl Session {
    pub(super) async fn call(&mut self, agent: &Agent) -> Flow {
        if self
            .state
            .attempt
            .children
            .values()
            .any(|(errand, _)| matches!(errand, Errand::Veto(_)))
        {
            return self.await_children().await;
        }
        let Some(tools) = self.interrupts.race(BRIEF, agent.tools_at_hand()).await else {
            return Ok(());
        };
        let (records, width) = (
            self.state.records,
            self.state.batch.as_ref().map_or(1, |batch| batch.width),
        );
        let unfinished = self.state.batch.iter().flat_map(|batch| batch.unfinished());
        let waiting: Vec<usize> = unfinished
            .filter(|(_, slot)| slot.stage != Stage::WithChild)
            .map(|(index, _)| index)
            .collect();

        let mut ready = Vec::new();
        for (position, &index) in waiting.iter().enumerate() {
            let under_way = ready.len() + self.state.attempt.children.len();
            let Some(slot) = self
                .slot(index)
                .filter(|_| under_way < width && self.state.attempt.verdict.is_none())
            else {
                break;
            };
            if slot.stage == Stage::Started(Effect::Once) {
                let conduct = tools
                    .iter()
                    .find(|tool| tool.spec().name == slot.target().0)
                    .map(|tool| tool.conduct());
                let policy = conduct.map_or(OnUnknown::Tell, |conduct| conduct.on_unknown);
                return self
                    .settle_unknown(index, policy, "the daemon stopped while it ran", 0)
                    .await;
            }
            let Some((slot, callee)) = self.admit_call(agent, index, slot, &tools).await? else {
                continue;
            };
            let conduct = callee.conduct();
            let is_parallel = conduct.effect == Effect::Read
                && matches!(callee, Callee::Tool(_) | Callee::Own(Own::Delegate));
            if !is_parallel && under_way > 0 {
                break;
            }
            if self.is_dry() && conduct.effect != Effect::Read {
                self.stub_call(index, &slot);
                continue;
            }
            match (self.hurdle(agent, &slot, conduct), callee) {
                (Some(_), _) if under_way > 0 => break,
                (Some(hurdle), _) => return self.face(hurdle, index, &slot).await,
                (None, Callee::Own(Own::Delegate)) => {
                    self.delegate(
                        agent,
                        index,
                        &slot,
                        (waiting.len() - position).min(width - under_way),
                    );
                }
                (None, Callee::Own(own)) => return self.use_own(own, index, &slot, &tools).await,
                (None, Callee::Tool(tool)) => ready.push((index, slot, tool)),
            }
            if !is_parallel {
                break;
            }
        }
        match ready.is_empty() {
            false => self.run_calls(ready).await,
            true if self.state.records > records => Ok(()),
            true => self.await_children().await,
        }
    }

    /// A fork answers from the record where it can.
    fn stub_call(&mut self, index: usize, slot: &Slot) {
        let (tool, arguments) = slot.target();
        let forks = self.state.arrival.fork.iter();
        let mut recorded = forks.flat_map(|fork| &fork.recorded);
        match recorded.find(|one| one.answers(tool, arguments)).cloned() {
            Some(one) if one.failed => self.finish_call(index, Fate::Failed, &one.result),
            Some(one) => self.finish_call(index, Fate::Worked, &one.result),
            None => self.finish_call(index, Fate::Worked, DRY_RESULT),
        }
    }

    pub(super) fn slot(&self, index: usize) -> Option<Slot> {
        self.state.batch.as_ref()?.slots.get(index).cloned()
    }

    /// `None` if the call is refused; the model is then told why.
    async fn admit_call(
        &mut self,
        agent: &Agent,
        index: usize,
        mut slot: Slot,
        tools: &[Arc<dyn Tool>],
    ) -> Flow<Option<(Slot, Callee)>> {
        let admit = |session: &Self, slot: &Slot| {
            let began_with = session
                .state
                .setup
                .as_ref()
                .map_or(&[][..], |setup| &setup.tools);
            agent.gate.admit(slot, began_with, tools)
        };
        let mut admitted = admit(self, &slot);
        if admitted.is_ok()
            && slot.vetted.is_none()
            && !self.hook_command(Hook::BeforeTool).is_empty()
        {
            self.save().await?;
            let (tool, arguments) = slot.target();
            admitted = match self
                .hook(
                    Hook::BeforeTool,
                    arguments.clone(),
                    || json!({ "tool": tool }),
                )
                .await
            {
                Err(blocked) => Err(format!("The call did not run, as {blocked}")),
                Ok(arguments) => {
                    slot.vetted = Some(arguments.clone());
                    self.record(Record::Vetted {
                        call: index,
                        arguments,
                    });
                    admit(self, &slot)
                }
            };
        }
        let admitted = admitted.map_err(|refusal| self.finish_call(index, Fate::Failed, &refusal));
        Ok(admitted.ok().map(|callee| (slot, callee)))
    }

    fn hurdle(&self, agent: &Agent, slot: &Slot, conduct: Conduct) -> Option<Hurdle> {
        let name = slot.target().0;
        let review = agent
            .config
            .reviewer
            .clone()
            .filter(|_| !slot.is_reviewed && is_named(&agent.config.review, name));
        if self.is_dry() {
            return review.map(Hurdle::Review);
        }
        let objection = || {
            agent
                .gate
                .objection(slot, conduct, &self.context(), &self.state.unknown)
        };
        let window = || {
            self.parts
                .config
                .tools
                .get(name)?
                .window()?
                .next_opening(self.desk.now())
        };
        review
            .map(Hurdle::Review)
            .or_else(|| {
                objection()
                    .filter(|_| !slot.is_approved)
                    .map(Hurdle::Approval)
            })
            .or_else(|| window().map(Hurdle::Window))
    }

    async fn face(&mut self, hurdle: Hurdle, index: usize, slot: &Slot) -> Flow {
        match hurdle {
            Hurdle::Review(reviewer) => {
                self.review_call(&reviewer, index, slot);
                Ok(())
            }
            Hurdle::Approval(why) => self.request(Subject::Call(index), why).await,
            Hurdle::Window(opens) => {
                let reason = format!("the window of `{}` opens at {opens:.0}", slot.target().0);
                self.park_until_reload(Some(opens), reason).await
            }
        }
    }

    async fn run_calls(&mut self, ready: Vec<(usize, Slot, Arc<dyn Tool>)>) -> Flow {
        let (run, batch) = (
            self.context(),
            self.state.batch.as_ref().map_or(0, |batch| batch.number),
        );
        let mut patience = BRIEF;
        let mut running = FuturesUnordered::new();
        for (index, slot, tool) in ready {
            let Conduct {
                effect, timeout, ..
            } = tool.conduct();
            self.record(Record::CallStarted {
                call: index,
                tool: tool.spec().name.clone(),
                effect,
            });
            if effect != Effect::Read && run.untrusted {
                self.stage(self.taint_workspace());
            }
            if effect == Effect::Once {
                patience = self.parts.config.daemon.shutdown_grace.0;
            }
            let (run, limit) = (&run, timeout.min(self.state.time_left()));
            running.push(async move {
                let started = Instant::now();
                let call = Call {
                    arguments: slot.target().1,
                    idempotency_key: &format!("{}-{batch}-{index}", run.id),
                    run,
                };
                let outcome = tokio::time::timeout(limit, tool.call(call)).await;
                let outcome = outcome.unwrap_or_else(|_| {
                    Err(ToolError::unknown(format!(
                        "it timed out after {}",
                        Period(limit)
                    )))
                });
                (index, tool.conduct(), outcome, millis_since(started))
            });
        }
        self.save().await?;
        while let Some(Some((index, conduct, outcome, millis))) =
            self.interrupts.race(patience, running.next()).await
        {
            self.take_result(index, conduct, outcome, millis).await?;
            if !running.is_empty() {
                self.save().await?;
            }
        }
        Ok(())
    }
}
