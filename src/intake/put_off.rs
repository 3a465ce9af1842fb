//! A discovered item whose run was skipped before it began, as by a precheck, is not handled yet.
//!
//! The run itself says so, but it may be pruned before the next slot. So each such run is watched
//! until it ends, and leaves a mark if it was put off.

use jiff::Timestamp;
use nightdesk_core::id::RunId;
use nightdesk_core::keys;
use nightdesk_core::run::State;
use nightdesk_core::store::{Op, RunRow, Status, StoreError};
use serde::{Deserialize, Serialize};

use crate::desk::Desk;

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

pub(super) async fn is_put_off(desk: &Desk, run: RunId) -> Result<bool, StoreError> {
    let is_marked = desk
        .store
        .raw_document(&keys::put_off(run))
        .await?
        .is_some();
    let Some(row) = desk.store.run(run).await? else {
        return Ok(is_marked);
    };
    let is_put_off = never_began(desk, &row).await?;
    if is_marked && !is_put_off {
        // `runs retry` has started it after all.
        desk.commit([Op::Delete(keys::put_off(run))]).await?;
    }
    Ok(is_put_off)
}

pub async fn mark_ended(desk: &Desk) -> Result<(), StoreError> {
    let mut ops = Vec::new();
    for Watched { run, until } in desk
        .store
        .documents(&keys::offered(), WATCHED_AT_ONCE)
        .await?
    {
        match desk.store.run(run).await? {
            Some(row) if !row.status.has_ended() => continue,
            Some(row) if never_began(desk, &row).await? => {
                ops.push(Op::put(keys::put_off(run), &true, Some(until)));
            }
            _ => {}
        }
        ops.push(Op::Delete(keys::offered().and(run)));
    }
    match ops.is_empty() {
        true => Ok(()),
        false => desk.commit(ops).await,
    }
}

async fn never_began(desk: &Desk, row: &RunRow) -> Result<bool, StoreError> {
    if row.status != Status::Skipped {
        return Ok(false);
    }
    let journal = desk.store.journal(row.id, 0).await?;
    Ok(State::read(row.id, &journal)?.setup.is_none())
}
