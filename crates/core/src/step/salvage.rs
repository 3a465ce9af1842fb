//! Ends a run that has made its worker panic, or whose journal cannot be read.

use std::sync::Arc;

use super::context::Context;
use super::{Run, Step, ending, inbox, reply};
use crate::env::Env;
use crate::facts::{Decided, Facts, Need};
use crate::id::RunId;
use crate::people::Request;
use crate::policy::Policy;
use crate::run::{Arrival, Cause, Ending, Entry, Post, Record, State};
use crate::store::{Claim, Json, Op};
use crate::submission::Reply;
use crate::{journal, keys};

const MOST_SEARCHED: usize = 100_000;

/// The first thing to try: the run fails, and then ends as any other does.
pub fn crashed(reason: &str, env: &Env) -> Step {
    Step::of(Record::Decided(Ending::new(Cause::Crash, env.mask(reason))))
}

/// If that fails too. What the run holds is looked up in the store, as its journal may not tell.
pub fn abandon(
    claim: &Claim,
    reason: &str,
    policy: &Policy,
    facts: &Facts,
    env: &Env,
) -> Decided<(Run, Step)> {
    let (row, ending) = (&claim.row, Ending::new(Cause::Crash, env.mask(reason)));
    let entry = |record| Entry {
        at: env.now,
        record,
    };
    let (mut state, inbox) = (salvage(row.id, facts, env)?, facts.inbox(row.id)?);
    for post in inbox.iter().filter_map(|json| {
        json.parse::<Post>()
            .ok()
            .filter(|post| matches!(post, Post::Join(_)))
    }) {
        let records = readable(inbox::records(facts, vec![post]))?;
        records
            .into_iter()
            .flatten()
            .for_each(|record| state.apply(entry(record)));
    }
    state.apply(entry(Record::Decided(ending.clone())));
    (state.records, state.usage) = (row.records, row.usage);
    let is_own = |holder: &Json| holder.parse() == Ok(row.id);
    let locks = facts
        .scan(keys::locks(), MOST_SEARCHED)?
        .iter()
        .filter(|(_, holder)| is_own(holder));
    let requests = facts
        .scan(keys::requests(), MOST_SEARCHED)?
        .iter()
        .flat_map(|(_, json)| json.parse::<Request>());
    let closed = requests
        .filter(|it| it.run == row.id)
        .flat_map(|it| Request::close(&it.id, it.awaits_reply, &it.watches));
    let run = &Context {
        row,
        state: &state,
        policy,
        facts,
        env,
    };
    let lost_call = state.asking.as_ref().map(|_| reply::write_off(run));
    let step = lost_call
        .unwrap_or_default()
        .write([Op::Consume(inbox.len())])
        .write(closed);
    let step = step.and(ending::close(
        run,
        ending,
        &Reply::NotOwed,
        locks.map(|(key, _)| key.clone()).collect(),
    )?);
    Ok((Run::new(claim.clone(), state), step))
}

/// The run as its arrival and its further events describe it, as far as those can be read.
fn salvage(id: RunId, facts: &Facts, env: &Env) -> Decided<State> {
    let unknown = Arrival::new(Arc::default(), None, true);
    let arrival = readable(journal::arrivals(&[id], facts))?.and_then(|mut found| found.pop()?);
    let first = facts
        .journal(id)?
        .first()
        .and_then(|json| json.parse::<Entry>().ok());
    let arrival = arrival.or(match first.map(|entry| entry.record) {
        // Without its event, it still says which run the parent waits for.
        Some(Record::Arrived(bare)) => Some(*bare),
        _ => None,
    });
    let mut state = State::starting_with(id, arrival.unwrap_or(unknown), env.now);
    for json in facts.journal(id)? {
        let is_wanted = |entry: &Entry| {
            matches!(
                entry.record,
                Record::Joined(_)
                    | Record::LeftOut(_)
                    | Record::Noted(_)
                    | Record::Asking { .. }
                    | Record::Ended(_)
                    | Record::Retried { .. }
            )
        };
        let entry = json.parse::<Entry>();
        // A record that cannot be read may be the reply, which has put the reservation right.
        if let Err(_) | Ok(Record::Replied { .. } | Record::ModelFailed { .. }) =
            entry.as_ref().map(|entry| &entry.record)
        {
            state.asking = None;
        }
        if entry.is_ok_and(|entry| is_wanted(&entry)) {
            let entries = readable(journal::decode(std::slice::from_ref(json), facts))?;
            entries
                .into_iter()
                .flatten()
                .for_each(|entry| state.apply(entry));
        }
    }
    Ok(state)
}

fn readable<T>(decided: Decided<T>) -> Decided<Option<T>> {
    match decided {
        Err(Need::Repair(_)) => Ok(None),
        other => other.map(Some),
    }
}
