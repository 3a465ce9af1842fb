//! Turns the loop's next action, or the result of an effect, into a step.

use super::context::Context;
use super::run::Admission;
use super::steps::Mark;
use super::{
    EffectResult, Run, Step, Wait, admission, ask, begin, calls, children, ending, inbox, join,
    reply, requests, results,
};
use crate::env::Env;
use crate::facts::{Decided, Facts};
use crate::intake::renames;
use crate::policy::Policy;
use crate::run::{Action, Cause, Record, next_action};
use crate::store::StoreError;

pub fn next(held: &Run, policy: &Policy, facts: &Facts, env: &Env) -> Decided<Step> {
    let run = &Context {
        row: &held.row,
        state: &held.state,
        policy,
        facts,
        env,
    };
    if held.has_posts {
        return inbox::read(run);
    }
    if run.trigger().is_none()
        && let Some(name) =
            renames::new_name(&run.row.trigger, run.state.lineage.root, policy, facts)?
    {
        return Ok(Step::default().mark(Mark::TriggerRenamed(name.clone())));
    }
    let action = next_action(run.state, env.now);
    let agent = run
        .agent()
        .filter(|agent| agent.is_connected && !held.must_stop);
    let acts = matches!(
        action,
        Action::Screen | Action::Ask(_) | Action::Call | Action::Check
    );
    if acts && let Some(wait) = admission::await_resume(run)? {
        return Ok(wait);
    }
    if matches!(&action, Action::End(ending) if matches!(ending.cause, Cause::Answered | Cause::WithoutResult))
        && let Some(wait) = admission::await_thread(run)?
    {
        return Ok(wait);
    }
    match (action, agent) {
        (Action::Record(record), _) => {
            let passed = match record {
                Record::Stepped { step, .. } => run.state.steps_left_out(Some(step)),
                _ => Vec::new(),
            };
            Ok(run.leave_out(passed).record(record))
        }
        (Action::WriteOff, _) => Ok(reply::write_off(run)),
        (Action::Withdraw, _) => Ok(requests::withdraw(run)),
        (Action::Exhaust(ending), _) => ending::exhaust(run, ending),
        (Action::End(ending), _) => ending::end(run, ending),
        (Action::AwaitStart(time), _) => Ok(Step::park(Wait::Start(time))),
        (Action::AwaitRetry { until, error }, _) => Ok(Step::park(Wait::ModelRetry {
            error,
            retry_at: until,
        })),
        (Action::AwaitPerson, _) => requests::await_person(run),
        (Action::AwaitChildren, _) => Ok(children::await_children(run)),
        (Action::Rest, _) => {
            Err(StoreError::Unreadable("the run's journal has ended".to_owned()).into())
        }
        (_, None) => Ok(Step::release()),
        (Action::Screen, _) => join::screen(run),
        (_, Some(agent)) if held.admission != Admission::Admitted => {
            admission::admit(run, agent, held.admission)
        }
        (Action::Begin, Some(agent)) => begin::begin(run, agent),
        (Action::Replan, Some(agent)) => begin::replan(run, agent),
        (Action::Ask(purpose), _) => ask::ask(run, purpose, held.saved_texts),
        (Action::Compact(compaction), _) => results::compact(run, compaction),
        (Action::Call, Some(agent)) => calls::call(run, agent),
        (Action::Check, _) => results::check(run),
        (Action::Review(answer), _) => Ok(children::review_answer(run, &answer)),
    }
}

pub fn settle(
    held: &Run,
    result: &EffectResult,
    policy: &Policy,
    facts: &Facts,
    env: &Env,
) -> Decided<Step> {
    let run = &Context {
        row: &held.row,
        state: &held.state,
        policy,
        facts,
        env,
    };
    match result {
        EffectResult::Model(result) => reply::settle(run, result),
        EffectResult::Tool {
            ticket,
            result,
            millis,
        } => results::settle_call(run, ticket, result, *millis),
        EffectResult::Check { result, millis } => Ok(results::settle_check(run, result, *millis)),
        EffectResult::Spent(usage) => Ok(Step::of(Record::Spent { usage: *usage })),
    }
}
