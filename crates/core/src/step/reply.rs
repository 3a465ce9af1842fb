//! What comes of a model call: a reply, or a failure and when to try again.

use std::collections::HashSet;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::context::Context;
use super::{ModelResult, Step};
use crate::budget::{self, DailyBudget};
use crate::facts::Decided;
use crate::keys;
use crate::model::{ModelError, Reply, Turn};
use crate::model_health::Finding;
use crate::outbox::alerts::Alert;
use crate::run::{ModelFailure, Note, Nudge, Purpose, Record, Voice};
use crate::secrets::Secrets;
use crate::store::Op;
use crate::tool::own::Own;
use crate::usage::Usage;

const LONGEST_BACKOFF: Duration = Duration::from_mins(1);
const MAX_CALLS: usize = 100;

pub(super) fn settle(run: &Context, result: &ModelResult) -> Decided<Step> {
    let ModelResult { model, millis, .. } = result;
    let refused = |kind, error| {
        failure(
            run,
            kind,
            &format!("models.{model}: {error}"),
            Usage::default(),
            None,
            *millis,
        )
    };
    match &result.reply {
        None => Ok(failure(
            run,
            ModelFailure::OutOfTime,
            "the run's working time ran out",
            reserved(run),
            None,
            *millis,
        )),
        Some(Ok(reply)) => take_reply(run, result, reply.clone()),
        Some(Err(error @ ModelError::TooLong(_))) => Ok(refused(ModelFailure::TooLong, error)),
        Some(Err(error @ ModelError::Rejected(_))) => Ok(refused(ModelFailure::Rejected, error)),
        Some(Err(error)) => take_outage(run, result, error),
    }
}

/// For a call whose reply will never come. The provider may have billed it, so it counts as spent.
pub(super) fn write_off(run: &Context) -> Step {
    failure(
        run,
        ModelFailure::Lost,
        "the call was broken off",
        reserved(run),
        None,
        0,
    )
}

pub(super) fn failure(
    run: &Context,
    failure: ModelFailure,
    error: &str,
    usage: Usage,
    retry_at: Option<Timestamp>,
    millis: u64,
) -> Step {
    Step::of(Record::ModelFailed {
        failure,
        error: run.env.mask(error),
        usage: usage.as_estimate(),
        retry_at,
        millis,
    })
    .write(pay(run, usage))
}

pub(super) fn daily_budget<'a>(run: &Context<'a>, at: Timestamp) -> DailyBudget<'a> {
    DailyBudget {
        agent: &run.row.agent,
        above: &run.state.lineage.payers,
        at,
    }
}

fn reserved(run: &Context) -> Usage {
    run.state
        .asking
        .as_ref()
        .map(|asking| asking.usage)
        .unwrap_or_default()
}

/// Puts the reservation right.
fn pay(run: &Context, used: Usage) -> Vec<Op> {
    let asking = run.state.asking.as_ref();
    asking
        .map(|asking| daily_budget(run, asking.at).settle(asking.usage, used))
        .unwrap_or_default()
}

fn take_reply(
    run: &Context,
    result: &ModelResult,
    Reply {
        mut turn,
        stop,
        usage,
        read_web,
    }: Reply,
) -> Decided<Step> {
    let name = &result.model;
    let usage = usage.unwrap_or_else(|| {
        let written = turn.text.len()
            + turn
                .calls
                .iter()
                .map(|call| call.arguments.to_string().len())
                .sum::<usize>();
        let model = run.policy.models.get(name).cloned().unwrap_or_default();
        model
            .cost(reserved(run).input_tokens, written.div_ceil(3) as u64)
            .as_estimate()
    });
    let is_turn = (run.state.asking.as_ref()).is_some_and(|it| it.purpose == Purpose::Turn);
    let excess = drop_excess_calls(&mut turn).filter(|_| is_turn);
    mask_turn(run.env.secrets, &mut turn);
    let step = Step::of(Record::Replied {
        turn,
        stop,
        usage,
        read_web,
        millis: result.millis,
    })
    .write(pay(run, usage))
    .write(budget::warning(usage, run.policy, run.facts, run.env)?);
    let step = excess.into_iter().fold(step, Step::record);
    let Finding::Works = result.finding else {
        return Ok(step);
    };
    let text = format!("The model `{name}` answers again, and its runs go on.");
    let all_clear = Alert::new(
        format!("model {name}"),
        format!("The model {name} is back"),
        text,
    )
    .recover(run.facts, run.env)?;
    Ok(step
        .write([Op::Signal(keys::model_is_back(name))])
        .write(all_clear)
        .then(super::Then::Save))
}

/// Gives the note that tells the model.
fn drop_excess_calls(turn: &mut Turn) -> Option<Record> {
    let asked = Some(turn.calls.len()).filter(|asked| *asked > MAX_CALLS)?;
    let dropped = HashSet::from_iter(turn.calls.drain(MAX_CALLS..).map(|call| call.id));
    if let Some(native) = &mut turn.native {
        leave_out(&mut native.message, &dropped);
    }
    let text = format!(
        "Your reply had {asked} tool calls, and the limit is {MAX_CALLS} for one reply. \
         All after the first {MAX_CALLS} were left out and did not run. Ask again for those that you still need."
    );
    let note = Note::new(Voice::Harness(Nudge::TooManyCalls), text);
    Some(Record::Noted(note))
}

/// A provider wants its own form of a turn back, with a result for each call in it. That form is a
/// list or holds one, and there a call is an item with its id.
fn leave_out(native: &mut Value, calls: &HashSet<String>) {
    let is_named = |id: &Value| id.as_str().is_some_and(|id| calls.contains(id));
    match native {
        Value::Array(items) => items.retain(|it| !is_named(&it["id"]) && !is_named(&it["call_id"])),
        Value::Object(fields) => fields.values_mut().for_each(|it| leave_out(it, calls)),
        _ => {}
    }
}

fn take_outage(run: &Context, result: &ModelResult, error: &ModelError) -> Decided<Step> {
    let name = &result.model;
    let outage = match &result.finding {
        Finding::Fails(outage) => Some(outage),
        _ => None,
    };
    let has_fallback = run
        .policy
        .model_chain(run.model_name().unwrap_or_default())
        .last()
        != Some(name);
    let backoff = Duration::from_secs(1 << run.state.attempt.outages.min(6)).min(LONGEST_BACKOFF);
    let wait = backoff
        .mul_f64(run.env.ids.jitter())
        .max(error.retry_after());
    let is_up_to_the_pause = matches!(error, ModelError::Account(_))
        || (has_fallback && outage.is_some_and(|it| it.is_paused()));
    let billed = if let ModelError::Interrupted(_) = error {
        reserved(run)
    } else {
        Usage::default()
    };
    // An outage is not the run's working time.
    let step = failure(
        run,
        ModelFailure::Outage,
        &format!("models.{name}: {error}"),
        billed,
        (!is_up_to_the_pause).then(|| run.env.now + wait),
        0,
    );
    if !outage.is_some_and(|outage| outage.is_lasting()) {
        return Ok(step);
    }
    let meanwhile = if has_fallback {
        "Its fallback takes over."
    } else {
        "Its runs wait for up to a day."
    };
    let text = format!("The model `{name}` is paused: {error}\n\n{meanwhile}");
    let alert = Alert::new(
        format!("model {name}"),
        format!("The model {name} is paused"),
        text,
    );
    Ok(step.write(alert.raise_once(None, run.facts, run.env)?))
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
