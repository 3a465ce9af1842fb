//! A discovered item that is still listed after its run has failed.
//!
//! The same run goes on, and no new one starts, so none of its finished calls is made again.

use std::time::Duration;

use super::seen::discovers;
use crate::env::Env;
use crate::facts::{Decided, Facts};
use crate::id::RunId;
use crate::operator;
use crate::policy::{Policy, TriggerPolicy};
use crate::run::{Answer, Decision, Entry, Record, Resume};
use crate::store::{Op, Status};

/// Before each retry. An item that can never succeed must not spend tokens at every slot.
const PAUSES: [Duration; 4] = [
    Duration::ZERO,
    Duration::from_hours(1),
    Duration::from_hours(6),
    Duration::from_hours(24),
];
const BY: &str = "its schedule";

/// The writes that have the item's run go on, if it has failed and a retry is due.
pub(super) fn retry(
    run: RunId,
    trigger: &TriggerPolicy,
    policy: &Policy,
    facts: &Facts,
    env: &Env,
) -> Decided<Option<Vec<Op>>> {
    if !discovers(trigger) {
        return Ok(None);
    }
    let Some(row) = facts.run(run)?.filter(|row| row.status == Status::Failed) else {
        return Ok(None);
    };
    let (Some(agent), Some(ended)) = (policy.agents.get(&row.agent), row.ended) else {
        return Ok(None);
    };
    let mut retries = 0;
    for entry in facts
        .journal(run)?
        .iter()
        .flat_map(|it| it.parse::<Entry>())
    {
        match entry.record {
            Record::Retried { .. } => retries += 1,
            // A person who has said no is not asked again.
            Record::Answered(answer)
                if answer.decision == Decision::Denied && answer.by != Answer::DAEMON =>
            {
                return Ok(None);
            }
            _ => {}
        }
    }
    let is_due = (PAUSES.get(retries)).is_some_and(|pause| ended + *pause <= env.now);
    Ok(is_due.then(|| operator::retry(run, agent.limits, Resume::Failed, BY, env)))
}
