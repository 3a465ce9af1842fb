//! A discovered item whose run was skipped before it began, as by a precheck, is not handled yet.
//!
//! The run itself says so, but it may be pruned before the next slot. So each such run is watched
//! until it ends, and leaves a mark if it was put off.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::facts::{Decided, Facts, Query};
use crate::id::RunId;
use crate::keys;
use crate::run::{Entry, Record};
use crate::store::{Op, RunRow, Status};

const WATCHED_AT_ONCE: usize = 10_000;

#[derive(Serialize, Deserialize)]
struct Watched {
    run: RunId,
    /// When the item is forgotten.
    until: Timestamp,
}

pub(super) fn watch(run: RunId, until: Timestamp) -> Op {
    Op::put(
        keys::offered().and(run),
        &Watched { run, until },
        Some(until),
    )
}

pub(super) fn forget(run: RunId) -> [Op; 2] {
    [
        Op::Delete(keys::offered().and(run)),
        Op::Delete(keys::put_off(run)),
    ]
}

pub(super) fn is_put_off(run: RunId, facts: &Facts) -> Decided<bool> {
    match facts.run(run)? {
        Some(row) => never_began(row, facts),
        None => Ok(facts.raw(&keys::put_off(run))?.is_some()),
    }
}

pub fn mark_ended(facts: &Facts) -> Decided<Vec<Op>> {
    let found = facts.scan(keys::offered(), WATCHED_AT_ONCE)?.iter();
    let watched = found
        .map(|(_, json)| json.parse())
        .collect::<Result<Vec<Watched>, _>>()?;
    facts.require(watched.iter().map(|it| Query::Run(it.run)))?;
    let rows = watched
        .iter()
        .map(|it| facts.run(it.run))
        .collect::<Decided<Vec<_>>>()?;
    let skipped = rows
        .iter()
        .flatten()
        .filter(|row| row.status == Status::Skipped);
    facts.require(skipped.map(|row| Query::Journal(row.id)))?;
    let mut ops = Vec::new();
    for (Watched { run, until }, row) in watched.into_iter().zip(rows) {
        match row {
            Some(row) if !row.status.has_ended() => continue,
            Some(row) if never_began(row, facts)? => {
                ops.push(Op::put(keys::put_off(run), &true, Some(until)))
            }
            _ => {}
        }
        ops.push(Op::Delete(keys::offered().and(run)));
    }
    Ok(ops)
}

fn never_began(row: &RunRow, facts: &Facts) -> Decided<bool> {
    if row.status != Status::Skipped {
        return Ok(false);
    }
    let mut entries = facts
        .journal(row.id)?
        .iter()
        .flat_map(|json| json.parse::<Entry>());
    Ok(!entries.any(|entry| matches!(entry.record, Record::Began(_))))
}
