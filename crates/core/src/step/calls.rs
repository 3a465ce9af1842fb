//! Takes a turn's calls through the gate. Reads and sub-agents run side by side, the rest in order.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::json;

use super::context::Context;
use super::hooks::{self, Hook};
use super::unknown::{Earlier, Precedent};
use super::{
    Effect, Step, Then, ToolRun, Wait, background, children, deferral, login, own, requests,
    results, workspace,
};
use crate::facts::{Decided, output};
use crate::gate::{Callee, is_harmless, is_named, passes_mask_on};
use crate::job::{Job, ToolInfo};
use crate::people;
use crate::policy::AgentPolicy;
use crate::review::Draw;
use crate::run::{CallOutcome, ChildPurpose, Mode, Place, Record, Slot, Stage, Subject};
use crate::secrets::Secrets;
use crate::tool::own::Own;
use crate::tool::{OnUnknown, SideEffect, ToolPolicy};

/// What stands between an admitted call and its start.
enum CallBlocker<'a> {
    Review(&'a str),
    Approval(&'static str),
    /// The call may have been made already.
    Doubt(&'static str),
    Window(Timestamp),
}

/// A call with nothing left in its way.
struct Ready<'a> {
    call: usize,
    slot: &'a Slot,
    policy: ToolPolicy,
    precedent: Precedent,
}

pub(super) fn call(run: &Context, agent: &AgentPolicy) -> Decided<Step> {
    let under_way = &run.state.attempt.children;
    let is_in_review = under_way
        .values()
        .any(|(purpose, _)| matches!(purpose, ChildPurpose::Veto(_)));
    let Some(batch) = run.state.batch.as_ref().filter(|_| !is_in_review) else {
        return Ok(children::await_children(run));
    };
    let names = batch
        .slots
        .iter()
        .map(|slot| slot.target().0.to_owned())
        .collect();
    let tools = output!(run.facts, Job::Tools(Some(names)), Tools).map_or(&[][..], Vec::as_slice);
    let waiting = Vec::from_iter(
        batch
            .unfinished()
            .filter(|(_, slot)| slot.stage != Stage::WithChild),
    );
    let is_workflow = run.state.is_workflow();
    let mut waits = Vec::from_iter(run.state.next_question().map(requests::wait_for));
    let (mut ready, mut passed_over) = (Vec::new(), Vec::<&Slot>::new());
    let mut expected = Vec::new();
    for (position, &(call, slot)) in waiting.iter().enumerate() {
        let busy = ready.len() + under_way.len() - run.state.attempt.resting.len();
        if busy >= batch.width {
            break;
        }
        if run.state.is_asking_about(call) {
            continue;
        }
        if let Some(wait) = deferral::wait(run, slot) {
            waits.push(wait);
            // A model's calls keep their order.
            if !is_workflow {
                break;
            }
            passed_over.push(slot);
            continue;
        }
        if let Some((wait, unchanged)) = login::wait(run, slot)? {
            waits.push(wait);
            expected.push(unchanged);
            break;
        }
        // It would be given the other's idempotency key, and be taken for a repeat of it.
        if passed_over.iter().any(|it| it.target() == slot.target()) {
            continue;
        }
        if slot.stage == Stage::Started(SideEffect::Once) {
            let tool = tools.iter().find(|tool| tool.spec.name == slot.target().0);
            return results::after_crash(
                run,
                call,
                tool.map_or(OnUnknown::Tell, |tool| tool.policy.on_unknown),
            );
        }
        if let Some(needed) = login::hiding_tool(run, agent, slot, tools)? {
            match ready.is_empty() {
                true => return login::park(run, &needed),
                false => break,
            }
        }
        let callee = match vet(run, agent, call, slot, tools)? {
            Ok(callee) => callee,
            Err(step) => return Ok(*step),
        };
        let policy = callee.policy();
        let is_parallel = policy.effect == SideEffect::Read
            && matches!(callee, Callee::Tool(_) | Callee::Own(Own::Delegate));
        if !is_parallel && busy > 0 {
            break;
        }
        if is_held_back(run, callee) {
            return Ok(stub(run, call, slot));
        }
        let precedent = Precedent::of(run, call, slot, policy)?;
        if let Some(wait) = precedent.wait(run, slot)? {
            waits.push(wait);
            match is_workflow {
                true => continue,
                false => break,
            }
        }
        let approved = standing_approval(run, slot)?;
        let blocker = blocker(run, agent, slot, approved, policy, precedent.earlier);
        if let Some(why) = blocker
            .as_ref()
            .and_then(|it| refusal_to_come(run, slot, it))
        {
            return Ok(run.finish_call(call, CallOutcome::Failed, &why));
        }
        match (blocker, callee) {
            (Some(_), _) if !ready.is_empty() || (busy > 0 && !is_workflow) => break,
            (Some(CallBlocker::Review(reviewer)), _) => {
                return Ok(children::review_call(run, reviewer, call, slot));
            }
            (Some(CallBlocker::Approval(why)), _) => {
                return requests::request(run, Subject::Call(call), why.to_owned());
            }
            (Some(CallBlocker::Doubt(why)), _) => {
                return requests::request_in_doubt(run, Subject::Call(call), why.to_owned());
            }
            (Some(CallBlocker::Window(opens)), _) => {
                let tool = slot.target().0.to_owned();
                waits.push(Wait::Window { tool, opens });
                // A workflow's later items may still have to be put to a person.
                match is_workflow {
                    true => continue,
                    false => break,
                }
            }
            (None, Callee::Own(Own::Delegate)) => {
                return children::delegate(
                    run,
                    agent,
                    call,
                    slot,
                    (waiting.len() - position).min(batch.width - busy),
                );
            }
            (None, Callee::Own(own)) => return own::call(run, own, call, slot),
            (None, Callee::Tool(_)) => ready.push(Ready {
                call,
                slot,
                policy,
                precedent,
            }),
        }
        if !is_parallel {
            break;
        }
    }
    Ok(match waits.into_iter().min_by_key(Wait::until) {
        _ if !ready.is_empty() => start(run, ready),
        Some(wait) => Step::park(wait).write(expected),
        None => children::await_children(run),
    })
}

/// Gives the tool to call, or a step that refuses the call or settles its arguments.
fn vet<'a>(
    run: &Context,
    agent: &AgentPolicy,
    call: usize,
    slot: &Slot,
    tools: &'a [ToolInfo],
) -> Decided<Result<Callee<'a>, Box<Step>>> {
    let admit = |slot: &Slot| {
        let callee = agent.gate.admit(slot, run.state.tools(), tools)?;
        match (run.state.has_seen_mask || run.state.is_workflow()) && passes_mask_on(slot, &callee)
        {
            true => Err(format!(
                "The call did not run: its arguments hold {}, which only stands in for a hidden value. \
                 Leave that part out; to change a file, edit the passages around it.",
                Secrets::MASK
            )),
            false => Ok(callee),
        }
    };
    let refuse = |why: String| Box::new(run.finish_call(call, CallOutcome::Failed, &why));
    let arguments = match admit(slot) {
        admitted if slot.vetted.is_some() => return Ok(admitted.map_err(refuse)),
        Ok(callee) if !hooks::exists(run, Hook::BeforeTool) => return Ok(Ok(callee)),
        Ok(_) => slot.target().1.clone(),
        Err(_) => {
            let unquoted = Slot {
                vetted: agent.gate.unquoted(slot, run.state.tools(), tools),
                ..slot.clone()
            };
            match admit(&unquoted) {
                Ok(_) => unquoted.target().1.clone(),
                Err(why) => return Ok(Err(refuse(why))),
            }
        }
    };
    Ok(Err(
        match hooks::pass(
            run,
            Hook::BeforeTool,
            arguments,
            || json!({ "tool": slot.target().0 }),
        )? {
            Ok(arguments) => Box::new(Step::of(Record::Vetted { call, arguments })),
            Err(blocked) => refuse(format!("The call did not run, as {blocked}")),
        },
    ))
}

fn is_held_back(run: &Context, callee: Callee) -> bool {
    match (run.state.arrival.mode, callee) {
        (Mode::Dry, _) => callee.policy().effect != SideEffect::Read,
        (Mode::Trial, Callee::Tool(tool)) => tool.answers_sender,
        _ => false,
    }
}

/// A fork answers from the record where it can.
fn stub(run: &Context, call: usize, slot: &Slot) -> Step {
    let (tool, arguments) = slot.target();
    let mut recorded = run
        .state
        .arrival
        .fork
        .iter()
        .flat_map(|fork| &fork.recorded);
    match recorded.find(|one| one.answers(tool, arguments)) {
        Some(one) if one.failed => run.finish_call(call, CallOutcome::Failed, &one.result),
        Some(one) => run.finish_call(call, CallOutcome::Worked, &one.result),
        None => run.finish_call(call, CallOutcome::Worked, own::DRY_RESULT),
    }
}

/// A pause or a window can come between an approval and its call. If the sender writes meanwhile,
/// the approver is asked again.
fn standing_approval(run: &Context, slot: &Slot) -> Decided<Option<Timestamp>> {
    let Some(approved) = slot.approved.filter(|_| slot.stage == Stage::Ready) else {
        return Ok(slot.approved);
    };
    let (lists, event) = (background::lists(run), run.state.arrival.event_at.id());
    let later = people::messages_after(&lists, event, run.policy, run.facts)?;
    Ok(later
        .iter()
        .all(|said| said.at <= approved)
        .then_some(approved))
}

fn blocker<'a>(
    run: &Context,
    agent: &'a AgentPolicy,
    slot: &Slot,
    approved: Option<Timestamp>,
    policy: ToolPolicy,
    earlier: Earlier,
) -> Option<CallBlocker<'a>> {
    // It is the same call still, which has passed all this.
    if slot.resumption.is_some() {
        return None;
    }
    let name = slot.target().0;
    if let Some(reviewer) = agent
        .reviewer
        .as_ref()
        .filter(|_| !slot.is_reviewed && is_named(&agent.review, name))
    {
        return Some(CallBlocker::Review(reviewer));
    }
    if run.is_dry() {
        return None;
    }
    // An approval that came with a backup may have been used since.
    let is_approved = approved.is_some_and(|approved| match earlier {
        Earlier::Restored(restored) if policy.effect == SideEffect::Once => approved >= restored,
        _ => true,
    });
    let window = || {
        run.policy
            .tools
            .get(name)?
            .next_opening(run.env.now)
            .map(CallBlocker::Window)
    };
    let is_outdated = is_approved && requests::is_bound_anew(run, slot);
    match objection(run, agent, slot, policy, earlier) {
        Some(CallBlocker::Approval(_)) if is_outdated => Some(CallBlocker::Approval(
            "the config has changed the call's bound values since it was last put to a person",
        )),
        objection => (objection.filter(|_| !is_approved || is_outdated)).or_else(window),
    }
}

/// Why the tool would refuse the call anyway, so that nobody need approve it or wait for it.
fn refusal_to_come(run: &Context, slot: &Slot, blocker: &CallBlocker) -> Option<String> {
    // In a test, a stand-in may take the tool's place.
    let is_real = !run.state.arrival.mode.is_test();
    let is_new = slot.stage == Stage::Ready && !matches!(blocker, CallBlocker::Doubt(_));
    let (name, arguments) = slot.target();
    let tool = run.policy.tools.get(name).filter(|_| is_real && is_new)?;
    (tool.require_values(arguments, &run.state.arrival.event)).err()
}

/// Why a person must approve the call, if they must.
fn objection(
    run: &Context,
    agent: &AgentPolicy,
    slot: &Slot,
    policy: ToolPolicy,
    earlier: Earlier,
) -> Option<CallBlocker<'static>> {
    let (name, arguments) = slot.target();
    let has_own_workspace = matches!(workspace::place(run), Place::Run(_));
    let (is_once, can_harm) = (
        policy.effect == SideEffect::Once,
        !is_harmless(policy.effect, policy.reach, has_own_workspace),
    );
    Some(match earlier {
        Earlier::UnknownOutcome if is_once => {
            CallBlocker::Doubt("the same call was made before, and its outcome is unknown")
        }
        Earlier::Restored(_) if is_once && can_harm => CallBlocker::Doubt(
            "the store was restored from a backup, and this call may have been made since",
        ),
        // An idempotent call is safe only under the same key, which these three do not have.
        Earlier::Rerun if can_harm => {
            CallBlocker::Doubt("another run has worked on this event, and may have made this call")
        }
        Earlier::Redone if can_harm => {
            CallBlocker::Doubt("this step was done before the retry, and may have taken effect")
        }
        Earlier::Repeated if can_harm => {
            CallBlocker::Doubt("an earlier round of the loop has made this same call")
        }
        _ if can_harm && !run.state.unheeded.is_empty() => {
            CallBlocker::Approval("a person has replied to the sender, and may have seen to this")
        }
        _ => {
            let (event, lineage) = (&run.state.arrival.event, &run.state.lineage);
            let (is_risky, draw) = (run.state.untrusted && can_harm, Draw::of_task(lineage.root));
            let scope = || run.policy.scope_of_call(name, arguments, event);
            let own = agent.reason_to_ask(name, &scope, is_risky, draw);
            let above = || (run.policy).reason_to_ask_above(&lineage.payers, name, &scope, draw);
            CallBlocker::Approval(own.or_else(above)?)
        }
    })
}

fn start(run: &Context, ready: Vec<Ready>) -> Step {
    let scope = Arc::new(workspace::tool_scope(run, run.state.allowance()));
    let (mut step, mut effects) = (Step::default(), Vec::new());
    for Ready {
        call,
        slot,
        policy,
        precedent,
    } in ready
    {
        let (tool, arguments) = slot.target();
        step = step.record(Record::CallStarted {
            call,
            tool: tool.to_owned(),
            effect: policy.effect,
        });
        if policy.effect != SideEffect::Read {
            step = step
                .write(precedent.start(run))
                .write(workspace::taint(run));
        }
        effects.push(Effect::CallTool(ToolRun {
            tool: tool.to_owned(),
            arguments: arguments.clone(),
            resumption: slot.resumption.clone(),
            scope: scope.clone(),
            time: policy.timeout.min(run.state.time_left()),
            grace: (policy.effect == SideEffect::Once).then_some(run.policy.daemon.shutdown_grace),
            ticket: precedent.ticket(call, policy),
            idempotency_key: precedent.idempotency_key,
        }));
    }
    step.then(Then::Do(effects))
}
