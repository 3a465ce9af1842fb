//! Without a daemon, `run` works on its own run, and on those that it starts, and on no other.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::future::join_all;
use nightdesk_core::id::RunId;
use nightdesk_core::store::{
    DeliveryFilter, DeliveryState, RunFilter, RunRow, Status, StoreError, Turn,
};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::desk::Desk;
use crate::outbox::{self, RunView};
use crate::people;
use crate::worker::{Crew, Halt};

/// A longer wait is left to the daemon.
const PATIENCE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(100);
const MOST: usize = 10_000;

/// Returns when the run has ended, or waits for a person or a far-off time.
pub async fn work(desk: &Arc<Desk>, root: RunId) -> Result<()> {
    let stop = CancellationToken::new();
    let (mut interrupt, stopper) = (signal(SignalKind::interrupt())?, stop.clone());
    let _on_interrupt = AbortOnDropHandle::new(tokio::spawn(async move {
        interrupt.recv().await;
        stopper.cancel();
    }));
    let (crew, mut family, mut wait_until) = (
        Crew::new(desk.clone(), stop.clone()),
        BTreeSet::from([root]),
        desk.now(),
    );
    while !stop.is_cancelled() {
        let live = unfinished(desk, &mut family).await?;
        let mut claims = Vec::new();
        for row in &live {
            claims.extend(desk.store.claim_one(row.id, Turn::Respect).await?);
        }
        let is_elsewhere = live.iter().any(|row| row.status == Status::Running);
        if claims.is_empty() {
            if live.is_empty() || (!is_elsewhere && desk.now() > wait_until + 2 * POLL) {
                break;
            }
            tokio::time::sleep(POLL).await;
        }
        for halt in join_all(claims.into_iter().map(|claim| crew.clone().work_on(claim))).await {
            match halt {
                Halt::Parked(Some(until)) if until < desk.now() + PATIENCE => {
                    wait_until = wait_until.max(until)
                }
                Halt::Store(error) => return Err(error.into()),
                _ => {}
            }
        }
        deliver(desk, &family).await?;
    }
    Ok(())
}

/// Adds the family's children and continuations to it.
async fn unfinished(desk: &Desk, family: &mut BTreeSet<RunId>) -> Result<Vec<RunRow>, StoreError> {
    let (mut live, mut unseen) = (Vec::new(), Vec::from_iter(family.iter().copied()));
    while let Some(id) = unseen.pop() {
        let row = desk.row(id).await?;
        let filter = RunFilter {
            parent: Some(id),
            limit: MOST,
            ..RunFilter::default()
        };
        let children = desk
            .store
            .runs(&filter)
            .await?
            .into_iter()
            .map(|child| child.id);
        let kin = children.chain(RunView::read(&*desk.store, &row).await?.continued_in);
        unseen.extend(kin.filter(|id| family.insert(*id)));
        live.extend(Some(row).filter(|row| !row.status.has_ended()));
    }
    Ok(live)
}

/// One attempt each. Retries are the daemon's.
async fn deliver(desk: &Desk, family: &BTreeSet<RunId>) -> Result<(), StoreError> {
    if people::is_held(&*desk.store).await? {
        return Ok(());
    }
    for run in family {
        let filter = DeliveryFilter {
            run: Some(*run),
            state: Some(DeliveryState::Pending),
            limit: MOST,
            id: None,
        };
        for delivery in desk
            .store
            .deliveries(&filter)
            .await?
            .into_iter()
            .rev()
            .filter(|delivery| delivery.attempts == 0)
        {
            outbox::attempt(desk, delivery).await;
        }
    }
    Ok(())
}
