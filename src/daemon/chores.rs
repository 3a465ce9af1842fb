//! What is done now and then. Each chore is a single pass that can be called alone.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;
use nightdesk_config::Config;
use nightdesk_control::app::App;
use nightdesk_core::forge::ForgeKind;
use nightdesk_core::id::RunId;
use nightdesk_core::job::{FileTask, Folder};
use nightdesk_core::outbox::alerts::Alert;
use nightdesk_core::store::{Op, StoreError};
use nightdesk_core::text::cut_middle;
use nightdesk_core::{claims, intake, keys};
use nightdesk_forges::MissingDeliveries;
use nightdesk_host::store::Compaction;
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;

const SECOND: Duration = Duration::from_secs(1);
const MINUTE: Duration = Duration::from_mins(1);
const BETWEEN_SWEEPS: Duration = Duration::from_mins(5);
const MOST_ERASED: usize = 1_000_000;

pub async fn run(app: Arc<App>, stop: CancellationToken) {
    let (app, erased) = (&app, &Mutex::default());
    let all = async {
        tokio::join!(
            verify_store(app),
            repeat(app, "compact the store", prune_period, || compact(app)),
            repeat(app, "check the triggers", review_period, || {
                review_triggers(app)
            }),
            repeat(app, "prune", prune_period, || prune(app)),
            repeat(app, "remove erased runs' folders", prune_period, || {
                remove_erased_workspaces(app, erased)
            }),
            repeat(app, "send the report", report_period, || {
                nightdesk_control::admin::report::deliver_if_due(app)
            }),
            repeat(
                app,
                "ask GitHub for missed deliveries",
                |_| MINUTE,
                || catch_up_with_github(app)
            ),
            repeat(
                app,
                "look for runs without an agent",
                |_| MINUTE,
                async || Ok(report_orphans(app).await?)
            ),
        )
    };
    stop.run_until_cancelled(all).await;
}

async fn repeat<F: Future<Output = Result<()>>>(
    app: &App,
    what: &str,
    period: fn(&Config) -> Duration,
    chore: impl Fn() -> F,
) {
    loop {
        if let Err(error) = chore().await {
            tracing::warn!("cannot {what}: {error:#}");
        }
        let period = period(&app.wiring().config);
        tokio::time::sleep(period).await;
    }
}

fn prune_period(config: &Config) -> Duration {
    (config.daemon.retention.0 / 2).clamp(SECOND, MINUTE)
}

/// Opening a large store reads little of it. The alert follows from the store's trouble.
async fn verify_store(app: &App) {
    if let Err(error) = app.store.verify().await {
        app.decider.note_store(Some(&error));
    }
}

async fn compact(app: &App) -> Result<()> {
    if app.store.compact(Compaction::IfDue).await? {
        tracing::info!("the store is compacted");
    }
    Ok(())
}

fn review_period(config: &Config) -> Duration {
    let expectations = config
        .triggers
        .values()
        .filter_map(|trigger| trigger.expect_every);
    let shortest = expectations.fold(config.daemon.alert_after, Ord::min);
    (shortest.0 / 4).clamp(SECOND / 4, 15 * SECOND)
}

/// Until its next time, but not so long that a reload would go unnoticed.
fn report_period(config: &Config) -> Duration {
    let now = Timestamp::now();
    let next = (config.daemon.report.as_ref()).and_then(|it| it.timetable().ok()?.next(now).ok());
    next.map_or(MINUTE, |next| {
        next.duration_since(now).unsigned_abs().min(MINUTE)
    })
}

async fn review_triggers(app: &App) -> Result<()> {
    // A trigger that is held would be taken for one that is silent.
    if app.is_held().await? {
        return Ok(());
    }
    for name in app.wiring().config.triggers.keys() {
        app.intake(name).review().await?;
    }
    Ok(())
}

async fn prune(app: &Arc<App>) -> Result<()> {
    let before = app.now() - app.wiring().config.daemon.retention.0;
    // A pruned run can no longer say that its item was put off.
    app.decider
        .apply(|facts, _| intake::put_off::mark_ended(facts))
        .await?;
    // Nor that its memories came of a failure.
    nightdesk_tools::recall::author::mark_failed(&*app.store).await?;
    // Nor be made into a correction's case.
    nightdesk_control::eval::corrections::keep_cases(app).await?;
    let mut pruned = 0;
    while let more @ 1.. = app.store.prune(before).await? {
        pruned += more;
    }
    // On a shared store, another node may have done the pruning.
    if pruned > 0 || app.store.is_shared() {
        remove_pruned_workspaces(app, before).await?;
    }
    Ok(())
}

/// GitHub does not resend what it could not deliver, whether the daemon or the way to it was down.
/// The mark moves on only past what has been looked through.
async fn catch_up_with_github(app: &App) -> Result<()> {
    let (wiring, now) = (app.wiring(), app.now());
    let is_wanted = (wiring.config.forges.github.as_ref()).is_some_and(|it| it.redelivers());
    let Some(github) = wiring.forges.get(ForgeKind::GitHub).filter(|_| is_wanted) else {
        return Ok(());
    };
    let (mark, list) = (keys::deliveries_swept(), keys::deliveries_missing());
    let Some(since) = app.store.document::<Timestamp>(&mark).await? else {
        return Ok(app.decider.write([Op::put(mark, &now, None)]).await?);
    };
    let follows_start = since < app.started;
    if !follows_start && now < since + BETWEEN_SWEEPS {
        return Ok(());
    }
    let mut missing: MissingDeliveries = app.store.document(&list).await?.unwrap_or_default();
    let sweep = github.redeliver(since, &mut missing).await;
    if !sweep.lost.is_empty() {
        let text = format!(
            "Not all that GitHub failed to deliver can be fetched again. The webhook's page has the deliveries.\n\n{}",
            cut_middle(&sweep.lost.join("\n"), 2000)
        );
        let alert = Alert::new("redelivery", "GitHub events may be missing", text);
        app.raise(alert.daily()).await?;
    }
    let mut writes = vec![Op::put(list, &missing, None)];
    if sweep.outage.is_none() {
        writes.push(Op::put(mark, &now, None));
    }
    app.decider.write(writes).await?;
    if let Some(reason) = sweep.outage {
        bail!(reason);
    }
    if follows_start || sweep.asked > 0 {
        tracing::info!(count = sweep.asked, "asked GitHub for missed deliveries");
    }
    Ok(())
}

/// Stores what is known only in memory.
pub async fn sign_off(app: &App) {
    let _ = review_triggers(app).await;
    if app.store.is_shared() {
        let _ = app.decider.write(claims::withdraw(app.node)).await;
    }
}

/// No worker claims a run whose agent has left the config.
pub async fn report_orphans(app: &App) -> Result<(), StoreError> {
    let policy = &app.wiring().components.policy;
    if app.store.is_shared() {
        app.decider
            .write(claims::announce(app.node, policy, &app.decider.env()))
            .await?;
    }
    app.decider
        .apply(|facts, env| claims::report_orphans(policy, facts, env))
        .await
}

/// Another node may have erased them, or this one before a crash. `done` has those of the last pass.
async fn remove_erased_workspaces(app: &App, done: &Mutex<BTreeSet<RunId>>) -> Result<()> {
    let mut done = done.lock().await;
    let erased = (app.store.documents(&keys::erased_runs(), MOST_ERASED)).await?;
    let erased = BTreeSet::from_iter(erased);
    if let new @ [_, ..] = &Vec::from_iter(erased.difference(&done).copied())[..] {
        nightdesk_control::admin::forget::remove_folders(app, new).await?;
    }
    *done = erased;
    Ok(())
}

/// Removes the folders of runs that began before `before` and are no longer stored.
async fn remove_pruned_workspaces(app: &App, before: Timestamp) -> Result<()> {
    let components = &app.wiring().components;
    let Ok(mut entries) = tokio::fs::read_dir(app.environment.data_dir.join("workspaces")).await
    else {
        return Ok(());
    };
    while let Some(entry) = entries.next_entry().await? {
        // A run in a lasting workspace may have nothing here but its temporary folder.
        let run = (entry.path().file_stem()).and_then(|name| name.to_str()?.parse::<RunId>().ok());
        if let Some(run) = run.filter(|run| run.time() < before)
            && app.store.run(run).await?.is_none()
            && app
                .store
                .raw_document(&keys::kept_workspace(run))
                .await?
                .is_none()
        {
            components
                .files
                .perform(&Folder::of_run(run), &FileTask::Remove)
                .await?;
        }
    }
    app.tidy_lasting_workspaces().await
}
