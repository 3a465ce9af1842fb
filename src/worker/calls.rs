//! Takes a turn's calls through the gate. Reads and sub-agents run side by side, the rest in order.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use jiff::Timestamp;
use nightdesk_core::run::{CallOutcome, ChildPurpose, Mode, Record, Slot, Stage, Subject};
use nightdesk_core::secrets::Secrets;
use nightdesk_core::store::StoreError;
use nightdesk_core::tool::own::Own;
use nightdesk_core::tool::{OnUnknown, SideEffect, ToolError, ToolPolicy};
use nightdesk_core::units::Period;
use nightdesk_host::tool::{Call, Tool};
use serde_json::json;

use super::gate::{Callee, Earlier, is_approved, is_named, passes_mask_on};
use super::hooks::Hook;
use super::interrupt::BRIEF;
use super::session::{Flow, Session, millis_since};
use super::unknown::Precedent;
use crate::desk::Agent;

pub(super) const DRY_RESULT: &str =
    "This is a dry run, so the call was not made. Go on as if it had worked.";

/// How long other runs know of an unknown outcome, at the least.
const UNKNOWN_LASTS: Duration = Duration::from_hours(30 * 24);

/// What stands between an admitted call and its start.
enum Hurdle {
    Review(String),
    Approval(String),
    Window(Timestamp),
}

/// A call with nothing left in its way.
struct Ready {
    index: usize,
    slot: Slot,
    tool: Arc<dyn Tool>,
    precedent: Precedent,
}

impl Session {
    pub(super) async fn call(&mut self, agent: &Agent) -> Flow {
        if self
            .state
            .attempt
            .children
            .values()
            .any(|(errand, _)| matches!(errand, ChildPurpose::Veto(_)))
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
            if slot.stage == Stage::Started(SideEffect::Once) {
                let policy = tools
                    .iter()
                    .find(|tool| tool.spec().name == slot.target().0)
                    .map(|tool| tool.policy());
                let policy = policy.map_or(OnUnknown::Tell, |policy| policy.on_unknown);
                let why = "the daemon stopped while it ran";
                return self.take_unknown(index, policy, why).await;
            }
            let Some((slot, callee)) = self.admit_call(agent, index, slot, &tools).await? else {
                continue;
            };
            let policy = callee.policy();
            let is_parallel = policy.effect == SideEffect::Read
                && matches!(callee, Callee::Tool(_) | Callee::Own(Own::Delegate));
            if !is_parallel && under_way > 0 {
                break;
            }
            let is_held_back = match (self.state.arrival.mode, &callee) {
                (Mode::Dry, _) => policy.effect != SideEffect::Read,
                (Mode::Trial, Callee::Tool(tool)) => tool.answers_sender(),
                _ => false,
            };
            if is_held_back {
                self.stub_call(index, &slot);
                continue;
            }
            // Until it is saved, the store takes the last call's outcome for unknown.
            if policy.effect != SideEffect::Read && self.has_staged_deletion() {
                self.save().await?;
            }
            let (run, config) = ((&self.row, &self.state), &self.parts.config);
            let precedent =
                Precedent::of((index, &slot), policy, run, config, &*self.desk.store).await?;
            match (self.hurdle(agent, &slot, policy, precedent.earlier), callee) {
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
                (None, Callee::Tool(tool)) => ready.push(Ready {
                    index,
                    slot,
                    tool,
                    precedent,
                }),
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
            Some(one) if one.failed => self.finish_call(index, CallOutcome::Failed, &one.result),
            Some(one) => self.finish_call(index, CallOutcome::Worked, &one.result),
            None => self.finish_call(index, CallOutcome::Worked, DRY_RESULT),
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
            let callee = agent.gate.admit(slot, session.state.tools(), tools)?;
            let has_seen_mask = session.state.has_seen_mask || session.state.is_workflow();
            match has_seen_mask && passes_mask_on(slot, &callee) {
                true => Err(format!(
                    "The call did not run: its arguments hold {}, which only stands in for a hidden value. \
                     Leave that part out; to change a file, edit the passages around it.",
                    Secrets::MASK
                )),
                false => Ok(callee),
            }
        };
        let (mut admitted, is_new) = (admit(self, &slot), slot.vetted.is_none());
        let has_hook = !self.hook_command(Hook::BeforeTool).is_empty();
        if admitted.is_err() && is_new {
            slot.vetted = agent.gate.unquoted(&slot, self.state.tools(), tools);
            admitted = admit(self, &slot);
        }
        if admitted.is_ok() && is_new && (has_hook || slot.vetted.is_some()) {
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
        let admitted =
            admitted.map_err(|refusal| self.finish_call(index, CallOutcome::Failed, &refusal));
        Ok(admitted.ok().map(|callee| (slot, callee)))
    }

    fn hurdle(
        &self,
        agent: &Agent,
        slot: &Slot,
        policy: ToolPolicy,
        earlier: Earlier,
    ) -> Option<Hurdle> {
        let name = slot.target().0;
        let review = agent
            .config
            .reviewer
            .clone()
            .filter(|_| !slot.is_reviewed && is_named(&agent.config.review, name));
        if self.is_dry() {
            return review.map(Hurdle::Review);
        }
        let objection = || agent.gate.objection(slot, policy, &self.context(), earlier);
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
                    .filter(|_| !is_approved(slot, policy.effect, earlier))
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

    async fn run_calls(&mut self, ready: Vec<Ready>) -> Flow {
        let run = self.context();
        let mut patience = BRIEF;
        let mut running = FuturesUnordered::new();
        for call in ready {
            let policy = call.tool.policy();
            if !self.start_call(&call).await? {
                return Ok(());
            }
            if policy.effect == SideEffect::Once {
                patience = self.parts.config.daemon.shutdown_grace.0;
            }
            let (run, limit) = (&run, policy.timeout.min(self.state.time_left()));
            running.push(async move {
                let started = Instant::now();
                let work = call.tool.call(Call {
                    arguments: call.slot.target().1,
                    idempotency_key: &call.precedent.idempotency_key,
                    run,
                });
                let timed_out = |_| {
                    Err(ToolError::unknown(format!(
                        "it timed out after {}",
                        Period(limit)
                    )))
                };
                let outcome = tokio::time::timeout(limit, work)
                    .await
                    .unwrap_or_else(timed_out);
                (call, outcome, millis_since(started))
            });
        }
        self.save().await?;
        while let Some(Some((call, outcome, millis))) =
            self.interrupts.race(patience, running.next()).await
        {
            let fate = self
                .take_result(call.index, call.tool.policy(), outcome, millis)
                .await?;
            self.stage(call.precedent.finish(fate));
            if !running.is_empty() {
                self.save().await?;
            }
        }
        self.record_spending();
        Ok(())
    }

    /// False if another run has just started an identical call, so that this one is judged again.
    async fn start_call(&mut self, call: &Ready) -> Flow<bool> {
        let effect = call.tool.policy().effect;
        let started = Record::CallStarted {
            call: call.index,
            tool: call.tool.spec().name.clone(),
            effect,
        };
        if effect == SideEffect::Read {
            self.record(started);
            return Ok(true);
        }
        let expires = self.desk.now() + self.parts.config.daemon.retention.0.max(UNKNOWN_LASTS);
        let mut ops = call.precedent.start(expires);
        ops.extend(self.taint_workspace().filter(|_| self.state.untrusted));
        match self.commit(Some(started), ops).await {
            Err(StoreError::Conflict(_)) => Ok(false),
            committed => Ok(committed.map(|()| true)?),
        }
    }
}
