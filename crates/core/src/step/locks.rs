//! Agents that name the same lock never run together, and never wait for each other for ever.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::context::Context;
use super::{Step, Wait};
use crate::facts::Decided;
use crate::facts::Query;
use crate::id::RunId;
use crate::keys;
use crate::outbox::alerts::Alert;
use crate::policy::AgentPolicy;
use crate::run::{Cause, Record};
use crate::store::Status;
use crate::store::{Key, Op};
use std::time::Duration;

const LINE_LOOKED_AT: usize = 16;
const LINE_LASTS: Duration = Duration::from_hours(30 * 24);

/// A sub-agent that waits for a lock. The runs above it wait for it, and keep their own locks.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Waiter {
    run: RunId,
    ancestors: Vec<RunId>,
    holder: RunId,
}

/// `None` if the run has its lock, or needs none.
pub(super) fn take(run: &Context, agent: &AgentPolicy) -> Decided<Option<Step>> {
    let Some(name) = agent
        .lock
        .clone()
        .filter(|_| run.state.attempt.lock.is_none() && !run.is_dry())
    else {
        return Ok(None);
    };
    let (ancestors, mut under) = (&run.state.lineage.ancestors, Vec::new());
    let (key, holder) = loop {
        let key = keys::lock(&name, &under);
        match run.facts.document::<RunId>(&key)? {
            Some(holder) if ancestors.contains(&holder) => under.push(holder),
            holder => break (key, holder.filter(|holder| *holder != run.row.id)),
        }
    };
    let unchanged = run.facts.unchanged(&key)?;
    let place = keys::lock_line(&key).and(run.row.id);
    let in_line = Op::put(place.clone(), &run.row.id, Some(run.env.now + LINE_LASTS));
    let Some(holder) = holder else {
        let (first, ended) = first_in_line(run, &key)?;
        if let Some(first) = first {
            let look_at = run.env.now + Duration::from_secs(1);
            return Ok(Some(
                Step::park(Wait::LockLine {
                    name,
                    key,
                    first,
                    look_at,
                })
                .write([unchanged, in_line]),
            ));
        }
        let step = Step::of(Record::Locked { name, under })
            .write([unchanged, Op::put(key, &run.row.id, None)]);
        return Ok(Some(
            step.write(ended)
                .write([Op::Delete(place)])
                .write(note_wait(run, None)?),
        ));
    };
    if run.state.lineage.is_under_lock && leads_back(holder, ancestors, &waiters(run)?) {
        let reason = format!(
            "it needs the lock `{name}`, whose holder {holder} waits in turn for a lock that a run above this one has"
        );
        let text = format!(
            "Run {} of `{}` has failed, as {reason}. Give the agents one lock, or have them take theirs in one order.",
            run.row.id, run.row.agent
        );
        let alert = Alert::new(
            format!("lock circle {name}"),
            "Runs waited for each other's locks",
            text,
        );
        return Ok(Some(
            run.fail(Cause::LockCircle, reason)
                .write([unchanged, alert.raise(run.env)])
                .write(note_wait(run, None)?),
        ));
    }
    Ok(Some(
        Step::park(Wait::Lock { name, key, holder })
            .write([unchanged, in_line])
            .write(note_wait(run, Some(holder))?),
    ))
}

/// For the commit that ends the run. A continuation takes its locks over.
pub(super) fn release(run: &Context, locks: Vec<Key>, heir: Option<RunId>) -> Decided<Vec<Op>> {
    let free = |lock: Key| {
        [
            heir.map_or_else(
                || Op::Delete(lock.clone()),
                |heir| Op::put(lock.clone(), &heir, None),
            ),
            Op::Signal(lock),
        ]
    };
    Ok(locks
        .into_iter()
        .flat_map(free)
        .chain(note_wait(run, None)?)
        .collect())
}

/// A freed lock wakes all who wait for it. Gives an older one that is on its way to take it, and
/// the writes that forget those that have ended.
fn first_in_line(run: &Context, lock: &Key) -> Decided<(Option<RunId>, Vec<Op>)> {
    let (mut older, mut ended) = (Vec::new(), Vec::new());
    for (key, waiter) in run.facts.scan(keys::lock_line(lock), LINE_LOOKED_AT)? {
        older.extend(
            Some((key, waiter.parse::<RunId>()?)).filter(|(_, waiter)| *waiter < run.row.id),
        );
    }
    run.facts
        .require(older.iter().map(|(_, waiter)| Query::Run(*waiter)))?;
    for (key, waiter) in older {
        match run.facts.run(waiter)?.filter(|row| !row.status.has_ended()) {
            None => ended.push(Op::Delete(key.clone())),
            Some(row)
                if row.status != Status::Waiting
                    && run
                        .policy
                        .agents
                        .get(&row.agent)
                        .is_some_and(|it| it.is_connected) =>
            {
                return Ok((Some(waiter), ended));
            }
            Some(_) => {}
        }
    }
    Ok((None, ended))
}

fn waiters(run: &Context) -> Decided<Vec<Waiter>> {
    Ok(run.facts.document(&keys::lock_waits())?.unwrap_or_default())
}

/// All waits are in one document, so of two runs that close a circle together, one sees the other.
fn note_wait(run: &Context, holder: Option<RunId>) -> Decided<Vec<Op>> {
    let (lineage, key) = (&run.state.lineage, keys::lock_waits());
    if !lineage.is_under_lock {
        return Ok(Vec::new());
    }
    let before = waiters(run)?;
    let own = holder.map(|holder| Waiter {
        run: run.row.id,
        ancestors: lineage.ancestors.clone(),
        holder,
    });
    let after = Vec::from_iter(
        before
            .iter()
            .filter(|it| it.run != run.row.id)
            .cloned()
            .chain(own),
    );
    Ok(match after == before {
        true => Vec::new(),
        false => vec![run.facts.unchanged(&key)?, Op::put(key, &after, None)],
    })
}

/// Whether `holder` waits, through its sub-agents and their locks, for one of these runs.
fn leads_back(holder: RunId, ancestors: &[RunId], waiters: &[Waiter]) -> bool {
    let (mut seen, mut unseen) = (BTreeSet::new(), vec![holder]);
    while let Some(holder) = unseen.pop() {
        if seen.insert(holder) {
            unseen.extend(
                waiters
                    .iter()
                    .filter(|it| it.ancestors.contains(&holder))
                    .map(|it| it.holder),
            );
        }
    }
    ancestors.iter().any(|run| seen.contains(run))
}
