//! Tries a workflow's call again after a failure that may pass. An agent's model decides that
//! itself, unless the call could not even begin, which no model can mend.

use std::time::Duration;

use super::context::Context;
use super::{CallTicket, Step, Wait, unknown};
use crate::facts::Decided;
use crate::outbox::alerts::Alert;
use crate::run::{CallOutcome, Finished, Record, Slot};
use crate::text::excerpt;
use crate::tool::{Output, SideEffect};

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_hours(1);
const LONGEST_WAIT: Duration = Duration::from_mins(1);
const BETWEEN_ALERTS: Duration = Duration::from_hours(1);

/// What keeps calls from beginning, and when a person is told of it.
struct Obstacle {
    topic: &'static str,
    waits_before_alert: u32,
    advice: &'static str,
}

const SHORTAGE: Obstacle = Obstacle {
    topic: "shortage",
    waits_before_alert: 3,
    advice: "Raise the daemon's limits on open files and processes, or lower `daemon.workers`.",
};
/// Such waits are usual, so only one of about five minutes is news.
const BUSY: Obstacle = Obstacle {
    topic: "busy",
    waits_before_alert: 10,
    advice: "They go on by themselves. If this lasts, lower `daemon.workers`.",
};

/// `outcome` and `output` are the tool's own, and `screened` is what the journal may hold of them.
pub(super) fn defer(
    run: &Context,
    ticket: &CallTicket,
    outcome: CallOutcome,
    output: &Output,
    screened: &Finished,
) -> Option<Step> {
    let (step, least) = (run.state.open_step()?, output.retry_after?);
    let tries = (run.slot(ticket.call)?.deferral.as_ref()).map_or(0, |it| it.failures);
    let is_safe = match outcome {
        CallOutcome::Worked => false,
        CallOutcome::Failed => true,
        CallOutcome::Unknown => ticket.policy.effect != SideEffect::Once,
    };
    let pause = FIRST_PAUSE.saturating_mul(4_u32.saturating_pow(tries));
    let pause = pause.min(LONGEST_PAUSE).mul_f64(run.env.ids.jitter());
    (is_safe && tries < step.retries()).then(|| {
        Step::of(Record::CallDeferred {
            call: ticket.call,
            error: excerpt(&screened.content.text, 500),
            retry_at: run.env.now + pause.max(least),
            millis: screened.millis,
            is_wait: false,
        })
        .write(unknown::finish(ticket, outcome))
    })
}

pub(super) fn in_shortage(run: &Context, ticket: &CallTicket, why: &str) -> Decided<Step> {
    put_off(run, ticket, &SHORTAGE, why, Duration::ZERO)
}

pub(super) fn while_busy(
    run: &Context,
    ticket: &CallTicket,
    why: &str,
    at_least: Duration,
) -> Decided<Step> {
    put_off(run, ticket, &BUSY, why, at_least)
}

/// For a call that could not even be begun. It waits for as long as that lasts.
fn put_off(
    run: &Context,
    ticket: &CallTicket,
    obstacle: &Obstacle,
    why: &str,
    at_least: Duration,
) -> Decided<Step> {
    let deferral = run.slot(ticket.call).and_then(|it| it.deferral.as_ref());
    let waits = deferral.map_or(0, |it| it.waits);
    let pause = FIRST_PAUSE.saturating_mul(2_u32.saturating_pow(waits));
    let pause = pause.min(LONGEST_WAIT).mul_f64(run.env.ids.jitter());
    let error = excerpt(&run.env.mask(why), 500);
    let mut alert = Vec::new();
    if waits >= obstacle.waits_before_alert {
        let advice = obstacle.advice;
        let text = format!("Tool calls cannot begin, and their runs wait: {error}\n\n{advice}");
        alert = Alert::new(obstacle.topic, "Tool calls cannot begin", text).raise_once(
            Some(run.env.now + BETWEEN_ALERTS),
            run.facts,
            run.env,
        )?;
    }
    let record = Record::CallDeferred {
        call: ticket.call,
        error,
        retry_at: run.env.now + pause.max(at_least),
        millis: 0,
        is_wait: true,
    };
    Ok(Step::of(record)
        .write(alert)
        .write(unknown::finish(ticket, CallOutcome::Failed)))
}

/// What the call waits for, if the time for its next try has not come.
pub(super) fn wait(run: &Context, slot: &Slot) -> Option<Wait> {
    let deferral = slot.deferral.as_ref().filter(|it| it.until > run.env.now)?;
    Some(Wait::CallRetry {
        tool: slot.target().0.to_owned(),
        error: deferral.error.clone(),
        retry_at: deferral.until,
    })
}
