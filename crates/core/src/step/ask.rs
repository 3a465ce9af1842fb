//! One model call: choose the model, and find room in the run's limits and the day's budgets.

use std::collections::HashMap;
use std::time::Duration;

use bytes::Bytes;
use jiff::tz::TimeZone;

use super::context::Context;
use super::steps::Mark;
use super::{Effect, ModelCall, Step, Then, Wait, ending, reply, workspace, workspace_sync};
use crate::budget::{Shortfall, day_of};
use crate::facts::{Decided, output};
use crate::job::Job;
use crate::model::Message;
use crate::model_health::{Outage, Slot};
use crate::outbox::alerts::Alert;
use crate::policy::ModelPolicy;
use crate::run::{Cause, Ending, ModelFailure, Purpose, Record};
use crate::store::StoreError;
use crate::usage::Usage;

const LONGEST_PAUSE_CHECK: Duration = Duration::from_mins(5);

pub(super) fn ask(run: &Context, purpose: Purpose, saved_texts: usize) -> Decided<Step> {
    let state = run.state;
    if saved_texts < state.conversation.cut_texts().len() {
        return save_cut_texts(run, saved_texts);
    }
    let first = run.model_name().unwrap_or_default();
    let (name, fallback) = match output!(
        run.facts,
        Job::TakeSlot(run.policy.model_chain(first)),
        Slot
    ) {
        Ok(Slot::Taken { model, fallback }) => (model, fallback.clone()),
        Ok(Slot::Paused(outages)) => return Ok(await_model(run, first, outages)),
        Ok(Slot::Full(model)) => return Ok(await_slot(run, model)),
        Err(error) => return Ok(run.fail(Cause::Config, error)),
    };
    let (Some(model), Some(setup)) = (run.policy.models.get(name), state.setup.clone()) else {
        return Ok(run.fail(Cause::Config, "its agent no longer has a model"));
    };
    let (prompt, left, limits) = (
        state.prompt(purpose),
        state.allowance(),
        state.attempt.limits,
    );
    let room = run.policy.daemon.limits.cap(limits).room(left);
    let max_output = model.max_output_within(prompt.estimated_tokens, room);
    let cost = model.cost(prompt.estimated_tokens, max_output);
    if let Some(limit) = limits
        .usd
        .filter(|_| left.usd.is_some_and(|left| cost.usd > left))
    {
        return Ok(run.fail(
            Cause::DollarLimit,
            format!(
                "it reached its dollar limit of {limit}: the next call could cost {}",
                cost.usd
            ),
        ));
    }
    if cost.tokens() > left.tokens {
        let reason = format!(
            "it reached its limit of {} tokens: the next call could take {}",
            limits.tokens,
            cost.tokens()
        );
        return ending::exhaust(run, Ending::new(Cause::TokenLimit, reason));
    }
    let budget = reply::daily_budget(run, run.env.now);
    if let Some(StoreError::OverLimit(full)) = run.facts.refusal()
        && let Some(short) = budget.shortfall(run.facts, run.policy, full)?
    {
        return await_budget(run, &short, cost);
    }
    let call = ModelCall {
        model: name.clone(),
        media: media(run, model, &prompt.messages)?,
        setup,
        prompt,
        max_output,
        time: state.time_left(),
    };
    let asking = Record::Asking {
        model: name.clone(),
        purpose,
        reserved: cost,
        fallback,
    };
    Ok(Step::of(asking)
        .write(budget.reserve(run.policy, cost))
        .then(Then::Do(vec![Effect::AskModel(call)])))
}

/// Writes the files that the conversation's cut texts point to.
fn save_cut_texts(run: &Context, saved: usize) -> Decided<Step> {
    let all = run.state.conversation.cut_texts();
    let files = all[saved..]
        .iter()
        .map(|(file, text)| (file.clone(), text.clone().into()));
    Ok(match workspace::write(run, files.collect())? {
        Ok(()) => workspace_sync::share(run)?.mark(Mark::TextsSaved(all.len())),
        Err(error) => run.fail(Cause::Workspace, error),
    })
}

fn media(
    run: &Context,
    model: &ModelPolicy,
    messages: &[Message],
) -> Decided<HashMap<String, Bytes>> {
    let wanted = Vec::from_iter(
        messages
            .iter()
            .flat_map(Message::media)
            .filter(|file| model.takes(&file.media_type)),
    );
    let found = wanted.iter().zip(workspace::contents(run, &wanted)?);
    Ok(found
        .filter_map(|(file, content)| Some((file.blob.clone(), content?.clone())))
        .collect())
}

/// No worker claims a run while its agent's model is full, so the run can keep its place in the
/// queue. A fork may ask another model, and has to look again by itself.
fn await_slot(run: &Context, model: &str) -> Step {
    match run.model_name() == run.agent().and_then(|agent| agent.model.as_deref()) {
        true => Step::release(),
        false => Step::park(Wait::ModelSlot {
            model: model.to_owned(),
            look_at: run.env.now + Duration::from_secs(1),
        }),
    }
}

fn await_model(run: &Context, model: &str, paused: &[Outage]) -> Step {
    let (Some(first), now) = (paused.first(), run.env.now) else {
        return run.fail(Cause::Config, "its agent no longer has a model");
    };
    if run.state.attempt.outages == 0 || run.state.has_waited_out_outage(now) {
        return reply::failure(
            run,
            ModelFailure::Outage,
            &first.error,
            Usage::default(),
            None,
            0,
        );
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
    let look_at = probe_at.max(now + age.min(LONGEST_PAUSE_CHECK).mul_f64(run.env.ids.jitter()));
    Step::park(Wait::ModelPause {
        model: model.to_owned(),
        error: run.env.mask(&first.error),
        look_at,
    })
}

fn await_budget(run: &Context, short: &Shortfall, cost: Usage) -> Decided<Step> {
    let (needed, now) = (short.unit.of(cost), run.env.now);
    let (agent, owner) = match &short.agent {
        Some(agent) => (&**agent, format!("`{agent}`")),
        None => ("all agents", "all agents".to_owned()),
    };
    let limit = short.unit.describe(short.limit);
    let budget = format!("the daily budget of {owner} ({limit})");
    if needed > short.limit {
        return Ok(run.fail(
            Cause::DailyBudget,
            format!(
                "one call could take {}, which is more than {budget}",
                short.unit.describe(needed)
            ),
        ));
    }
    if short.spent + needed <= short.limit {
        let look_at = now + Duration::from_secs(2).mul_f64(run.env.ids.jitter());
        return Ok(Step::park(Wait::BudgetReserved { budget, look_at }));
    }
    let day = day_of(now);
    let until = day
        .tomorrow()
        .and_then(|day| TimeZone::UTC.to_timestamp(day.into()))
        .ok();
    let text = format!(
        "Runs wait until midnight UTC, as {budget} is spent. Raise it and reload to go on sooner."
    );
    let alert = Alert::new(
        format!("budget {agent} {day} {}", short.limit),
        format!("The budget of {agent} is spent"),
        text,
    );
    Ok(Step::park(Wait::BudgetSpent { budget, until })
        .write(alert.raise_once(until, run.facts, run.env)?))
}
