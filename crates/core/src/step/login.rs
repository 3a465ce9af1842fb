//! Holds runs while a tool's service wants a login, and tells the operator once.

use std::time::Duration;

use jiff::Timestamp;

use super::context::Context;
use super::{CallTicket, Step, Wait, unknown};
use crate::env::Env;
use crate::facts::{Decided, Facts, output};
use crate::job::{Job, ToolInfo};
use crate::keys;
use crate::outbox::alerts::Alert;
use crate::policy::AgentPolicy;
use crate::run::{CallOutcome, Record, Slot};
use crate::store::Op;
use crate::tool::LoginNeeded;
use crate::tool::own::Own;

/// A login wakes the runs at once. They look for themselves too, as a service may recover.
const RETRY: Duration = Duration::from_mins(15);
const REMINDER: Duration = Duration::from_hours(24);

/// The writes that follow a login.
pub fn signed_in(part: &str, facts: &Facts, env: &Env) -> Decided<Vec<Op>> {
    let text = format!("{part} is signed in, and the runs that waited for it go on.");
    let alert = Alert::new(topic(part), format!("{part} is signed in"), text);
    let mut ops = alert.recover(facts, env)?;
    ops.push(Op::Signal(keys::config_changed()));
    Ok(ops)
}

/// For a run that cannot get its tools.
pub(super) fn park(run: &Context, login: &LoginNeeded) -> Decided<Step> {
    let (login, retry_at) = (masked(run, login), next_try(run));
    let alert = alert(run, &login)?;
    Ok(Step::park(Wait::Login { login, retry_at }).write(alert))
}

/// For a call that was turned away.
pub(super) fn put_off(
    run: &Context,
    ticket: &CallTicket,
    login: &LoginNeeded,
    millis: u64,
) -> Decided<Step> {
    let login = masked(run, login);
    let alert = alert(run, &login)?;
    let record = Record::CallAwaitsLogin {
        call: ticket.call,
        login,
        retry_at: next_try(run),
        millis,
    };
    Ok(Step::of(record)
        .write(alert)
        .write(unknown::finish(ticket, CallOutcome::Failed)))
}

/// What a call that was turned away still waits for, with the check that no login comes between.
pub(super) fn wait(run: &Context, slot: &Slot) -> Decided<Option<(Wait, Op)>> {
    let Some((login, retry_at)) = slot.login.clone().filter(|(_, at)| *at > run.env.now) else {
        return Ok(None);
    };
    let alarm = keys::alarm(&topic(&login.part));
    if run.facts.raw(&alarm)?.is_none() {
        return Ok(None);
    }
    let unchanged = run.facts.unchanged(&alarm)?;
    Ok(Some((Wait::Login { login, retry_at }, unchanged)))
}

/// The login without which the call's tool cannot even be listed, as after a restart.
pub(super) fn hiding_tool(
    run: &Context,
    agent: &AgentPolicy,
    slot: &Slot,
    tools: &[ToolInfo],
) -> Decided<Option<LoginNeeded>> {
    let name = slot.target().0;
    let may_be_hidden = match name.parse::<Own>() {
        Ok(own) => own == Own::FindTools,
        Err(_) => agent.gate.grants(name) && !tools.iter().any(|tool| tool.spec.name == name),
    };
    if !may_be_hidden {
        return Ok(None);
    }
    let error = output!(run.facts, Job::AllTools, Tools).err();
    Ok(error.and_then(|error| error.login.clone()))
}

fn alert(run: &Context, login: &LoginNeeded) -> Decided<Vec<Op>> {
    let part = &login.part;
    let text = format!("{login}. The runs that use it wait until then.");
    let alert = Alert::new(topic(part), format!("{part} needs a login"), text);
    let mut ops = alert.raise_once(Some(run.env.now + REMINDER), run.facts, run.env)?;
    if ops.is_empty() {
        ops.push(run.facts.unchanged(&keys::alarm(&topic(part)))?);
    }
    Ok(ops)
}

fn topic(part: &str) -> String {
    format!("login {part}")
}

fn masked(run: &Context, login: &LoginNeeded) -> LoginNeeded {
    LoginNeeded {
        part: login.part.clone(),
        why: run.env.mask(&login.why),
    }
}

fn next_try(run: &Context) -> Timestamp {
    run.env.now + RETRY.mul_f64(run.env.ids.jitter())
}
