//! What is done now and then. Each chore is a single pass that can be called alone.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use nightdesk_core::keys;
use nightdesk_core::store::{Op, RunFilter, Status, StoreError};
use nightdesk_forges::github::GitHubError;
use tokio_util::sync::CancellationToken;

use crate::config::Config;
use crate::desk::Desk;
use crate::outbox::alerts::Alert;
use crate::worker::remove_pruned_workspaces;
use crate::{intake, people};

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_mins(1);

pub async fn run(desk: Arc<Desk>, stop: CancellationToken) {
    let desk = &desk;
    let all = async {
        tokio::join!(
            repeat(desk, "check the triggers", review_period, || {
                review_triggers(desk)
            }),
            repeat(
                desk,
                "prune",
                |config| (config.daemon.retention.0 / 2).clamp(SECOND, MINUTE),
                || prune(desk)
            ),
            repeat(
                desk,
                "ask GitHub for missed deliveries",
                |_| MINUTE,
                || catch_up_with_github(desk)
            ),
        )
    };
    stop.run_until_cancelled(all).await;
}

async fn repeat<F: Future<Output = Result<()>>>(
    desk: &Desk,
    what: &str,
    period: fn(&Config) -> Duration,
    chore: impl Fn() -> F,
) {
    loop {
        if let Err(error) = chore().await {
            tracing::warn!("cannot {what}: {error:#}");
        }
        let period = period(&desk.parts().config);
        tokio::time::sleep(period).await;
    }
}

fn review_period(config: &Config) -> Duration {
    let expectations = config
        .triggers
        .values()
        .filter_map(|trigger| trigger.expect_every);
    let shortest = expectations.fold(config.daemon.alert_after, Ord::min);
    (shortest.0 / 4).clamp(SECOND / 4, 15 * SECOND)
}

async fn review_triggers(desk: &Desk) -> Result<()> {
    // A trigger that is held would be taken for one that is silent.
    if people::is_held(&*desk.store).await? {
        return Ok(());
    }
    for name in desk.parts().config.triggers.keys() {
        intake::review(desk, name).await?;
    }
    Ok(())
}

async fn prune(desk: &Arc<Desk>) -> Result<()> {
    let before = desk.now() - desk.parts().config.daemon.retention.0;
    // A pruned run can no longer say that its item was put off.
    intake::mark_ended(desk).await?;
    let mut pruned = 0;
    while let more @ 1.. = desk.store.prune(before).await? {
        pruned += more;
    }
    // On a shared store, another node may have done the pruning.
    if pruned > 0 || desk.store.is_shared() {
        remove_pruned_workspaces(desk, before).await?;
    }
    Ok(())
}

/// GitHub does not resend what it could not deliver. The mark moves on only once a gap is made up.
async fn catch_up_with_github(desk: &Desk) -> Result<()> {
    let (parts, now) = (desk.parts(), desk.now());
    let Some(github) = parts.github.as_ref().filter(|_| {
        parts
            .config
            .github
            .as_ref()
            .is_some_and(|config| config.redelivers())
    }) else {
        return Ok(());
    };
    let alive = desk.store.document::<Timestamp>(&keys::alive()).await?;
    if let Some(since) = alive.filter(|alive| *alive < desk.started || *alive + 2 * MINUTE < now) {
        match github.redeliver(since).await {
            Ok(count) => tracing::info!(count, "asked GitHub for missed deliveries"),
            Err(error) if error.downcast_ref().is_some_and(GitHubError::is_temporary) => {
                return Err(error);
            }
            Err(error) => {
                let text = format!(
                    "What GitHub could not deliver since {since:.0} was not asked for again: {error:#}"
                );
                desk.commit([
                    Alert::new("redelivery", "GitHub events may be missing", text).raise(desk),
                ])
                .await?;
            }
        }
    }
    Ok(desk.commit([Op::put(keys::alive(), &now, None)]).await?)
}

/// Stores what is known only in memory.
pub async fn sign_off(desk: &Desk) {
    let _ = review_triggers(desk).await;
}

/// No worker claims a run whose agent has left the config.
pub async fn report_orphans(desk: &Desk) -> Result<(), StoreError> {
    if desk.store.is_shared() {
        return Ok(());
    }
    let (parts, mut gone) = (desk.parts(), BTreeSet::new());
    for status in [Status::Queued, Status::Waiting] {
        let filter = RunFilter {
            status: Some(status),
            limit: 500,
            ..RunFilter::default()
        };
        let agents = desk
            .store
            .runs(&filter)
            .await?
            .into_iter()
            .map(|row| row.agent);
        gone.extend(agents.filter(|agent| !parts.agents.contains_key(agent)));
    }
    for agent in gone {
        let text = format!(
            "Runs wait for the agent `{agent}`, which is no longer in the config. Put it back, or cancel them."
        );
        let alert = Alert::new(
            format!("orphans {agent}"),
            format!("Runs wait for {agent}"),
            text,
        );
        alert
            .raise_once(desk, Some(desk.now() + 24 * 60 * MINUTE))
            .await?;
    }
    Ok(())
}
