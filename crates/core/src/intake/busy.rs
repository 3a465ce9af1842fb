//! Whether a trigger's earlier work is still under way.

use super::renames::former_names;
use crate::env::Env;
use crate::facts::{Decided, Facts, Query};
use crate::policy::{Policy, Source};
use crate::run::{Entry, Record};
use crate::store::Status;

const MAX_FOLLOW_UPS: usize = 100_000;

/// A schedule's follow-up counts only once it is due.
pub fn is_busy(trigger: &str, policy: &Policy, facts: &Facts, env: &Env) -> Decided<bool> {
    if !policy
        .triggers
        .get(trigger)
        .is_some_and(|it| matches!(it.source, Source::Schedule { .. }))
    {
        return Ok(facts.unfinished(trigger)? > 0);
    }
    let former = former_names(trigger, facts)?;
    let former = former
        .iter()
        .map(|former| &*former.name)
        .filter(|name| !policy.triggers.contains_key(*name));
    for name in former.chain([trigger]) {
        // Counted in this order, a follow-up that is set meanwhile cannot hide the run that sets it.
        if follow_ups_not_due(name, facts, env)? < facts.unfinished(name)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn follow_ups_not_due(trigger: &str, facts: &Facts, env: &Env) -> Decided<u64> {
    let waiting = facts.rows(Query::Runs(
        trigger.to_owned(),
        Some(Status::Waiting),
        MAX_FOLLOW_UPS,
    ))?;
    facts.require(waiting.iter().map(|row| Query::Journal(row.id)))?;
    let mut count = 0;
    for row in waiting {
        let first = facts
            .journal(row.id)?
            .first()
            .map(|json| json.parse::<Entry>())
            .transpose()?;
        if let Some(Record::Arrived(arrival)) = first.map(|entry| entry.record) {
            let is_follow_up = arrival
                .lineage
                .is_some_and(|lineage| lineage.follow_ups > 0);
            count += u64::from(is_follow_up && arrival.not_before > Some(env.now));
        }
    }
    Ok(count)
}
