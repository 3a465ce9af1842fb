//! Without a daemon, `run` works on its own run, and on those that it starts, and on no other.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;
use nightdesk_control::app::App;
use nightdesk_core::id::RunId;
use nightdesk_core::store::{
    DeliveryFilter, DeliveryState, RunFilter, RunRow, Status, StoreError, Turn,
};
use nightdesk_engine::worker::Halt;
use nightdesk_host::task;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

/// A longer wait is left to the daemon.
const PATIENCE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(100);
const MOST: usize = 10_000;

/// Returns when the run has ended, or waits for a person or a far-off time.
pub async fn work(app: &Arc<App>, root: RunId) -> Result<()> {
    let stop = CancellationToken::new();
    let (mut interrupt, stopper) = (signal(SignalKind::interrupt())?, stop.clone());
    let _on_interrupt = AbortOnDropHandle::new(task::spawn(async move {
        interrupt.recv().await;
        stopper.cancel();
    }));
    let (workers, mut family, mut wait_until) =
        (app.workers(stop.clone()), BTreeSet::from([root]), app.now());
    while !stop.is_cancelled() {
        let live = unfinished(app, &mut family).await?;
        let attempts = live
            .iter()
            .map(|row| workers.clone().work_on_one(row.id, Turn::Respect));
        let halts = Vec::from_iter(try_join_all(attempts).await?.into_iter().flatten());
        let is_elsewhere = live.iter().any(|row| row.status == Status::Running);
        if halts.is_empty() {
            if live.is_empty() || (!is_elsewhere && app.now() > wait_until + 2 * POLL) {
                break;
            }
            tokio::time::sleep(POLL).await;
        }
        for halt in halts {
            match halt {
                Halt::Parked(Some(until)) if until < app.now() + PATIENCE => {
                    wait_until = wait_until.max(until)
                }
                Halt::Store(error) => return Err(error.into()),
                _ => {}
            }
        }
        deliver(app, &family).await?;
    }
    Ok(())
}

/// Adds the family's children and continuations to it.
async fn unfinished(app: &App, family: &mut BTreeSet<RunId>) -> Result<Vec<RunRow>, StoreError> {
    let (mut live, mut unseen) = (Vec::new(), Vec::from_iter(family.iter().copied()));
    while let Some(id) = unseen.pop() {
        let row = app.row(id).await?;
        let filter = RunFilter {
            parent: Some(id),
            limit: MOST,
            ..RunFilter::default()
        };
        let children = app
            .store
            .runs(&filter)
            .await?
            .into_iter()
            .map(|child| child.id);
        let kin = children.chain(app.view(&row).await?.continued_in);
        unseen.extend(kin.filter(|id| family.insert(*id)));
        live.extend(Some(row).filter(|row| !row.status.has_ended()));
    }
    Ok(live)
}

/// One attempt each. Retries are the daemon's.
async fn deliver(app: &App, family: &BTreeSet<RunId>) -> Result<(), StoreError> {
    if app.is_held().await? {
        return Ok(());
    }
    for run in family {
        let filter = DeliveryFilter {
            run: Some(*run),
            state: Some(DeliveryState::Pending),
            limit: MOST,
            id: None,
        };
        for delivery in app
            .store
            .deliveries(&filter)
            .await?
            .into_iter()
            .rev()
            .filter(|delivery| delivery.attempts == 0)
        {
            app.sender().attempt(delivery).await;
        }
    }
    Ok(())
}
