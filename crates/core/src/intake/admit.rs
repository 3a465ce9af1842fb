//! Decides what an event becomes: an answer, a part of a run under way, a new run, or nothing.

use std::time::Duration;

use super::placing::{Placed, Placing, Start};
use super::rate::Rate;
use super::seen::{Seen, receipt_of_repeat};
use super::{Incoming, answer, failed_item, following};
use crate::env::{Change, Env};
use crate::facts::{Decided, Facts};
use crate::outbox::alerts::Alert;
use crate::people::NewEvent;
use crate::policy::{Policy, Source, TriggerPolicy};
use crate::run::{Cause, Ending, Mode};
use crate::store::{Op, StoreError};
use crate::submission::Receipt;

/// Gives no receipt if the event needs a place in the backlog and there is none.
pub fn admit(
    incoming: &Incoming,
    trigger: &TriggerPolicy,
    has_room: bool,
    policy: &Policy,
    facts: &Facts,
    env: &Env,
) -> Decided<Change<Option<Receipt>>> {
    let pass = |receipt| Ok(Change::new(incoming.cursor.clone(), Some(receipt)));
    // A webhook's event is seldom a repeat, and its commit finds out without a look.
    let looks =
        !has_room || facts.refusal().is_some() || !matches!(trigger.source, Source::Webhook);
    let seen = if looks {
        Seen::look(incoming, trigger, facts)?
    } else {
        Seen::default()
    };
    if let Some(run) = seen.run.filter(|_| has_room)
        && let Some(retry) = failed_item::retry(run, trigger, policy, facts, env)?
    {
        let run = run.to_string();
        let ops = retry.into_iter().chain(incoming.cursor.clone());
        return Ok(Change::new(ops, Some(Receipt::Stored { run })));
    }
    if let Some(run) = seen.run.or(answer::taken_by(incoming, facts)?) {
        return pass(receipt_of_repeat(run));
    }
    let Some(follow) = following::of(incoming, facts, env)? else {
        return pass(Receipt::Unwanted {
            reason: "it is not addressed to the bot".to_owned(),
        });
    };
    let placed = match (
        answer::as_answer(incoming, trigger, policy, facts, env)?,
        incoming.rendered(trigger),
    ) {
        (Some(answered), _) => answered,
        (None, None) => return pass(unwanted()),
        (None, Some(_)) if !has_room => {
            return Ok(Change::new(backlog_is_full(policy, facts, env)?, None));
        }
        (None, Some(rendered)) => {
            let placing = Placing {
                incoming,
                rendered,
                trigger,
                policy,
                env,
            };
            let rate = Rate::of(
                facts,
                env.now,
                trigger,
                &incoming.event,
                rendered.thread.as_ref(),
            );
            if let Some(StoreError::OverLimit(_)) = facts.refusal() {
                over_limit(&placing, &rate, facts)?
            } else {
                placing.place(facts)?.and(rate.count())
            }
        }
    };
    let Placed { run, ops, .. } = announce(placed, incoming, trigger, policy, facts, env)?;
    let ops = seen
        .remember(run, incoming, trigger, env)
        .into_iter()
        .chain(ops)
        .chain(follow)
        .chain(incoming.cursor.clone());
    Ok(Change::new(
        ops,
        Some(Receipt::Stored {
            run: run.to_string(),
        }),
    ))
}

/// Whether [`admit`] would pass the event over because it has seen it.
pub fn is_settled(
    incoming: &Incoming,
    trigger: &TriggerPolicy,
    policy: &Policy,
    facts: &Facts,
    env: &Env,
) -> Decided<bool> {
    Ok(match Seen::look(incoming, trigger, facts)?.run {
        Some(run) => failed_item::retry(run, trigger, policy, facts, env)?.is_none(),
        None => false,
    })
}

/// Starts a run by hand: no rate limit or joining. A dry run leaves no dedupe key.
pub fn fire(
    incoming: &Incoming,
    trigger: &TriggerPolicy,
    mode: Mode,
    policy: &Policy,
    facts: &Facts,
    env: &Env,
) -> Decided<Change<Receipt>> {
    let seen = Seen::look(incoming, trigger, facts)?;
    if let Some(run) = seen.run.filter(|_| mode != Mode::Dry)
        && let Some(retry) = failed_item::retry(run, trigger, policy, facts, env)?
    {
        let run = run.to_string();
        return Ok(Change::new(retry, Receipt::Stored { run }));
    }
    if let Some(run) = seen.run {
        return Ok(Change::new(incoming.cursor.clone(), receipt_of_repeat(run)));
    }
    let Some(rendered) = incoming.rendered(trigger) else {
        return Ok(Change::none(unwanted()));
    };
    let placed = Placing {
        incoming,
        rendered,
        trigger,
        policy,
        env,
    }
    .start(Start::ByHand(mode));
    let Placed { run, mut ops, .. } = announce(placed, incoming, trigger, policy, facts, env)?;
    if mode != Mode::Dry {
        ops.extend(seen.remember(run, incoming, trigger, env));
    }
    ops.extend(incoming.cursor.clone());
    Ok(Change::new(
        ops,
        Receipt::Stored {
            run: run.to_string(),
        },
    ))
}

fn announce(
    placed: Placed,
    incoming: &Incoming,
    trigger: &TriggerPolicy,
    policy: &Policy,
    facts: &Facts,
    env: &Env,
) -> Decided<Placed> {
    let Some(arrival) = &placed.message else {
        return Ok(placed);
    };
    let event = NewEvent {
        run: placed.run,
        agent: &trigger.agent,
        arrival,
        file_bytes: incoming.file_bytes(),
        starts_run: placed.ops.iter().any(|op| matches!(op, Op::Enqueue(_))),
    };
    let ops = event.announce(policy, facts, env)?;
    Ok(placed.and(ops))
}

fn unwanted() -> Receipt {
    Receipt::Unwanted {
        reason: "the trigger's `when` is false".to_owned(),
    }
}

/// Stores a run that waits for room, or else one that is skipped.
fn over_limit(placing: &Placing, rate: &Rate, facts: &Facts) -> Decided<Placed> {
    let (name, env) = (&placing.incoming.event.trigger, placing.env);
    let (topic, consequence, start, counts) = match rate.later()? {
        Some((time, counts)) => (
            "wait",
            format!("wait until there is room, from {time:.0} on."),
            Start::At(time),
            counts,
        ),
        None => {
            let skipped = Ending::new(Cause::Declined, "it is over the trigger's rate limit");
            let consequence = "become skipped runs. `nightdesk runs retry` runs one.";
            (
                "rate",
                consequence.to_owned(),
                Start::Never(Box::new(skipped)),
                Vec::new(),
            )
        }
    };
    let alert = Alert::new(
        format!("{topic} {name}"),
        format!("{name} is over its rate limit"),
        format!("Events of `{name}` are over its `rate_limit`, and {consequence}"),
    );
    let alert = alert.raise_once(
        Some(env.now + placing.trigger.rate_limit.window().0),
        facts,
        env,
    )?;
    Ok(placing.start(start).and(alert).and(counts))
}

fn backlog_is_full(policy: &Policy, facts: &Facts, env: &Env) -> Decided<Vec<Op>> {
    let text = format!(
        "{} runs are unfinished, so new events are turned away. `nightdesk status` shows what holds them up.",
        policy.daemon.backlog
    );
    Alert::new("backlog", "The backlog is full", text).raise_once(
        Some(env.now + Duration::from_hours(1)),
        facts,
        env,
    )
}
