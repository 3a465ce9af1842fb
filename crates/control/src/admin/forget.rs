//! Erases a sender.

use std::time::{Duration, Instant};

use anyhow::Context;
use axum::Json;
use axum::http::StatusCode;
use nightdesk_core::erasure::{Erased, Plan, Survey};
use nightdesk_core::id::RunId;
use nightdesk_core::job::{FileTask, Folder};
use nightdesk_core::operator;
use nightdesk_core::store::StoreError;
use nightdesk_host::store::{Compaction, Item};
use nightdesk_host::task;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::{Caller, Reply, Shared};
use crate::api_error::ApiError;
use crate::app::App;

/// For the sender's runs to end. A call that must not be broken off may hold one up.
const PATIENCE: Duration = Duration::from_mins(1);
const RUNS_AT_ONCE: usize = 200;
const OUT_OF_REACH: [&str; 5] = [
    "backups, which bring it all back if they are restored",
    "what was delivered, and what tools and model providers were sent",
    "the mailbox, chat or forge that the messages came from, and the daemon's log",
    "what agents wrote into a lasting workspace, and cases that were exported",
    "the ids of the events, which keep them from being run again",
];

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(deny_unknown_fields)]
pub struct ForgetOrder {
    /// Such as ann@example.com, github:octocat or user:4711
    #[arg(long, value_name = "ADDRESS")]
    pub sender: String,
    /// Only say what would be erased
    #[arg(long)]
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Forgotten {
    #[serde(flatten)]
    pub erased: Erased,
    /// What nightdesk cannot erase.
    pub not_erased: Vec<String>,
}

pub async fn sender(
    app: Shared,
    Caller(by): Caller,
    Json(order): Json<ForgetOrder>,
) -> Reply<Forgotten> {
    if order.sender.trim().is_empty() {
        return Err(ApiError::usage("the sender is blank"));
    }
    let erased = match order.dry_run {
        true => plan(&app, &order.sender).await?.erased,
        // In a task, so that a caller who hangs up leaves nothing half done.
        false => task::spawn_for_result(async move { erase(&app, &order.sender, &by).await })
            .await
            .map_err(anyhow::Error::from)??,
    };
    let not_erased = OUT_OF_REACH.map(str::to_owned).into();
    Ok(Json(Forgotten { erased, not_erased }))
}

async fn erase(app: &App, sender: &str, by: &str) -> Result<Erased, ApiError> {
    let deadline = Instant::now() + PATIENCE;
    let plan = loop {
        let plan = plan(app, sender).await?;
        if plan.unfinished.is_empty() {
            break plan;
        }
        // An ending writes more, and may start another run, so the store is read again afterwards.
        end(app, &plan.unfinished, by, deadline).await?;
    };
    for ops in plan.writes {
        app.decider.write(ops).await?;
    }
    for runs in plan.runs.chunks(RUNS_AT_ONCE) {
        app.store.remove(runs).await?;
    }
    for ops in plan.last_writes {
        app.decider.write(ops).await?;
    }
    remove_folders(app, &plan.runs).await?;
    let compacted = app.store.compact(Compaction::Now).await;
    compacted.context(
        "the sender is erased, but old bytes stay in the store's files until they can be rewritten",
    )?;
    Ok(plan.erased)
}

async fn plan(app: &App, sender: &str) -> Result<Plan, ApiError> {
    let (items, mut received) = mpsc::channel(16);
    let mut survey = Survey::new(sender);
    let read = async {
        while let Some(item) = received.recv().await {
            match item {
                Item::Run(run) => survey.run(run.row),
                Item::Record { run, index, value } => survey.record(run, index, &value),
                Item::Blob { run, name, content } => survey.blob(run, name, &content),
                Item::Delivery(delivery) => survey.delivery(delivery),
                Item::Document { key, value, .. } => survey.document(key, value),
                Item::Message { .. } | Item::Hold { .. } => {}
            }
        }
    };
    tokio::join!(app.store.export(items), read).0?;
    let retention = app.wiring().components.policy.daemon.retention;
    Plan::of(survey, retention, app.now())
        .map_err(|why| ApiError::new(StatusCode::CONFLICT, format!("nothing was erased: {why}")))
}

async fn end(app: &App, runs: &[RunId], by: &str, deadline: Instant) -> Result<(), ApiError> {
    for run in runs {
        match app.decider.write(operator::cancel(*run, by)).await {
            Err(StoreError::Ended(_)) => {}
            written => written?,
        }
    }
    for run in runs {
        while !app.row(*run).await?.status.has_ended() {
            if Instant::now() > deadline {
                let why = format!(
                    "nothing was erased: run {run} is cancelled, and has not ended yet; try again"
                );
                return Err(ApiError::new(StatusCode::CONFLICT, why));
            }
            super::runs::end_cancelled(app, *run).await?;
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
    Ok(())
}

/// Removes this node's workspaces of runs that were erased.
pub async fn remove_folders(app: &App, runs: &[RunId]) -> anyhow::Result<()> {
    let components = &app.wiring().components;
    for run in runs {
        components
            .files
            .perform(&Folder::of_run(*run), &FileTask::Remove)
            .await?;
    }
    app.tidy_lasting_workspaces().await
}
