//! How the work ended in which a memory was written. A failed run's lesson is not a fact.
//!
//! The run itself says so, but memories outlast it. So each such run is watched, and leaves a mark
//! if it has failed.

use nightdesk_core::id::RunId;
use nightdesk_core::keys;
use nightdesk_core::run::{Ending, Entry, Record};
use nightdesk_core::store::{Commit, Op, RunRow, Status, StoreError};
use nightdesk_host::store::Store;

const WATCHED_AT_ONCE: usize = 100_000;

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Standing {
    Sound,
    Unfinished,
    /// Or cancelled.
    Failed,
}

pub(super) fn watch(run: RunId) -> Op {
    Op::put(keys::memory_authors().and(run), &run, None)
}

pub(super) async fn standing(store: &dyn Store, run: RunId) -> Result<Standing, StoreError> {
    if let Some(standing) = of_stored_run(store, run).await? {
        return Ok(standing);
    }
    let mark = store
        .get(&[keys::failed_author(run)])
        .await?
        .pop()
        .flatten();
    Ok(mark.map_or(Standing::Sound, |_| Standing::Failed))
}

/// To be called before runs are pruned.
pub async fn mark_failed(store: &dyn Store) -> Result<(), StoreError> {
    for (watch, run) in store.scan(&keys::memory_authors(), WATCHED_AT_ONCE).await? {
        let run = run.parse()?;
        let mark = keys::failed_author(run);
        let is_marked = store
            .get(std::slice::from_ref(&mark))
            .await?
            .pop()
            .flatten()
            .is_some();
        let ops = match of_stored_run(store, run).await? {
            None => vec![Op::Delete(watch)],
            Some(Standing::Sound) => vec![Op::Delete(watch), Op::Delete(mark)],
            // It stays watched, as a retry may yet finish it.
            Some(Standing::Failed) if !is_marked => vec![Op::put(mark, &true, None)],
            Some(Standing::Failed | Standing::Unfinished) => continue,
        };
        store.commit(Commit::of(ops)).await?;
    }
    Ok(())
}

/// The worst of the run, its continuations and the runs above it. `None` if it has been pruned.
async fn of_stored_run(store: &dyn Store, run: RunId) -> Result<Option<Standing>, StoreError> {
    let (mut worst, mut next) = (None, Some(run));
    while let Some(id) = next
        && let Some(row) = store.run(id).await?
    {
        worst = worst.max(Some(match row.status {
            Status::Done | Status::Skipped => Standing::Sound,
            Status::Failed | Status::Cancelled => Standing::Failed,
            _ => Standing::Unfinished,
        }));
        let continuation = ending(store, &row).await?.and_then(|it| it.continued_in);
        next = continuation.or(row.parent);
    }
    Ok(worst)
}

pub(super) async fn ending(store: &dyn Store, row: &RunRow) -> Result<Option<Ending>, StoreError> {
    let last = store.journal(row.id, row.records.saturating_sub(1)).await?;
    let entry = last.first().and_then(|json| json.parse::<Entry>().ok());
    Ok(match entry.map(|entry| entry.record) {
        Some(Record::Ended(ending)) => Some(ending),
        _ => None,
    })
}
