//! Looking at runs, and stepping in.

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::StatusCode;
use futures_util::future::try_join_all;
use nightdesk_core::id::RunId;
use nightdesk_core::outbox::RunView;
use nightdesk_core::run::Entry;
use nightdesk_core::store::{DeliveryFilter, RunFilter, RunRow, Status, StoreError, Turn};
use nightdesk_core::{journal, keys, operator};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::choices::one_of;
use super::{Access, Caller, DeliveryView, Reply, Shared};
use crate::api_error::ApiError;
use crate::app::App;

const MOST_LISTED: usize = 100_000;
const MOST_RELATED: usize = 1_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, clap::Args)]
pub struct RunQuery {
    /// Only runs with this status
    #[arg(long, value_parser = one_of::<Status>())]
    pub status: Option<Status>,
    /// Only runs of this trigger
    #[arg(long)]
    pub trigger: Option<String>,
    /// Only runs with this text in their title or reason
    #[arg(long)]
    pub search: Option<String>,
    /// Only runs older than this one: the next page
    #[arg(long, value_name = "ID")]
    pub before: Option<RunId>,
    /// At most this many, newest first; 50 if not given
    #[arg(long)]
    pub limit: Option<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RunDetail {
    #[serde(flatten)]
    pub run: RunView,
    /// From the index that was asked for.
    #[schemars(with = "Vec<serde_json::Value>")]
    pub journal: Vec<Entry>,
    pub children: Vec<RunView>,
    pub deliveries: Vec<DeliveryView>,
    /// Who took its failure off the list of what needs a person.
    pub dismissed_by: Option<String>,
}

#[derive(Default, Deserialize, JsonSchema)]
pub struct Since {
    /// The index of the first journal record to give.
    #[serde(default)]
    from: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Words {
    pub text: String,
}

pub async fn list(
    app: Shared,
    access: Access,
    Query(query): Query<RunQuery>,
) -> Reply<Vec<RunView>> {
    let filter = RunFilter {
        status: query.status,
        trigger: query.trigger,
        parent: None,
        search: query.search,
        before: query.before,
        limit: query.limit.unwrap_or(50).min(MOST_LISTED),
    };
    Ok(Json(views(&app, access.runs(&app, &filter).await?).await?))
}

async fn views(app: &App, rows: Vec<RunRow>) -> Result<Vec<RunView>, StoreError> {
    let mut views = Vec::new();
    for page in rows.chunks(64) {
        views.extend(try_join_all(page.iter().map(|row| app.view(row))).await?);
    }
    Ok(views)
}

async fn view(app: &App, id: RunId) -> Reply<RunView> {
    Ok(Json(app.view(&app.row(id).await?).await?))
}

pub async fn show(
    app: Shared,
    Path(id): Path<RunId>,
    Query(Since { from }): Query<Since>,
) -> Reply<RunDetail> {
    let row = app.row(id).await?;
    let run = app.view(&row).await?;
    let stored = app.store.journal(id, from).await?;
    let children = RunFilter {
        parent: Some(id),
        limit: MOST_RELATED,
        ..RunFilter::default()
    };
    let deliveries = DeliveryFilter {
        run: Some(id),
        limit: MOST_RELATED,
        ..DeliveryFilter::default()
    };
    let mut deliveries = app.store.deliveries(&deliveries).await?;
    deliveries.reverse();
    Ok(Json(RunDetail {
        run,
        journal: app
            .decider
            .read(|facts, _| journal::decode(&stored, facts))
            .await?,
        children: views(&app, app.store.runs(&children).await?).await?,
        deliveries: DeliveryView::of_all(&app, &deliveries).await?,
        dismissed_by: app
            .store
            .document(&keys::dismissed(id, row.records))
            .await?,
    }))
}

pub async fn steer(
    app: Shared,
    Path(id): Path<RunId>,
    Caller(by): Caller,
    Json(Words { text }): Json<Words>,
) -> Reply<RunView> {
    if text.trim().is_empty() {
        return Err(ApiError::usage("the instruction is blank"));
    }
    if app
        .wiring()
        .config
        .workflows
        .contains_key(&app.row(id).await?.agent)
    {
        return Err(ApiError::usage(
            "a workflow's steps are fixed; steer one of its children",
        ));
    }
    app.decider
        .write(operator::steer(id, by, &text, &app.decider.env()))
        .await?;
    view(&app, id).await
}

pub async fn cancel(app: Shared, Path(id): Path<RunId>, Caller(by): Caller) -> Reply<RunView> {
    app.decider.write(operator::cancel(id, &by)).await?;
    // Ended here and now, as it may be far back in its thread, or have an agent that is gone.
    let end = tokio::spawn(
        app.workers(CancellationToken::new())
            .work_on_one(id, Turn::Ignore),
    );
    end.await.map_err(anyhow::Error::from)??;
    view(&app, id).await
}

pub async fn retry(app: Shared, Path(id): Path<RunId>, Caller(by): Caller) -> Reply<RunView> {
    let (row, wiring) = (app.row(id).await?, app.wiring());
    if row.status == Status::Done {
        return Err(ApiError::usage(
            "the run is done; `nightdesk outbox retry ID` sends a result again",
        ));
    }
    let agent = wiring.config.agents.get(&row.agent);
    let gone = || ApiError::usage(format!("the agent `{}` has left the config", row.agent));
    let limits = agent.ok_or_else(gone)?.permissions.limits;
    app.decider
        .write(operator::retry(id, limits, &by, &app.decider.env()))
        .await?;
    view(&app, id).await
}

pub async fn dismiss(app: Shared, Path(id): Path<RunId>, Caller(by): Caller) -> Reply<RunView> {
    let row = app.row(id).await?;
    let retention = app.wiring().components.policy.daemon.retention;
    let Some(dismissal) = operator::dismiss(&row, &by, retention, &app.decider.env()) else {
        let why = format!(
            "run {id} is {}, and only a failed one can be dismissed",
            row.status
        );
        return Err(ApiError::new(StatusCode::CONFLICT, why));
    };
    app.decider.write([dismissal]).await?;
    view(&app, id).await
}
