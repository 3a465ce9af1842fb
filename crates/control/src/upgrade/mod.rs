//! Brings what format 1 stored up to date. Nothing else knows that format.
//!
//! The store leaves a mark when it takes over an older folder, database or backup. Each commit here
//! moves the mark on, so a kill loses nothing, and nodes that start together do no batch twice.

mod histories;
mod journals;

use nightdesk_core::id::RunId;
use nightdesk_core::store::{Commit, Op, RunFilter, StoreError, upgrade_mark};
use nightdesk_host::store::Store;
use serde::{Deserialize, Serialize};

const RUNS_PER_COMMIT: usize = 200;
const BYTES_PER_COMMIT: usize = 4 << 20;

#[derive(Serialize, Deserialize)]
struct Progress {
    /// This run and all newer ones are done, and so are the threads.
    oldest_done: Option<RunId>,
}

pub async fn run(store: &(dyn Store + 'static)) -> Result<(), StoreError> {
    while let Some(mark) = store.raw_document(&upgrade_mark()).await? {
        let Progress { mut oldest_done } = mark.parse()?;
        if oldest_done.is_none() {
            tracing::info!("bringing the store up to date");
            histories::upgrade(store).await?;
        }
        let rows = store
            .runs(&RunFilter {
                before: oldest_done,
                limit: RUNS_PER_COMMIT,
                ..RunFilter::default()
            })
            .await?;
        let (mut ops, mut bytes) = (
            vec![Op::Expect {
                key: upgrade_mark(),
                value: Some(mark),
            }],
            0,
        );
        for row in &rows {
            let journal = store.journal(row.id, 0).await?;
            bytes += journal
                .iter()
                .map(|record| record.as_str().len())
                .sum::<usize>();
            ops.extend(journals::upgrade(store, row, &journal).await?);
            oldest_done = Some(row.id);
            if bytes >= BYTES_PER_COMMIT {
                break;
            }
        }
        ops.push(match rows.is_empty() {
            true => Op::Delete(upgrade_mark()),
            false => Op::put(upgrade_mark(), &Progress { oldest_done }, None),
        });
        unless_beaten(store.commit(Commit::of(ops)).await)?;
    }
    Ok(())
}

/// Another node has done the same.
fn unless_beaten(outcome: Result<(), StoreError>) -> Result<(), StoreError> {
    match outcome {
        Err(StoreError::Conflict(_)) => Ok(()),
        outcome => outcome,
    }
}
