//! Looking at runs, and stepping in.

use axum::Json;
use axum::extract::{Path, Query};
use futures_util::future::try_join_all;
use nightdesk_core::id::RunId;
use nightdesk_core::run::{Entry, Note, Post, Record, Voice};
use nightdesk_core::store::{DeliveryFilter, Op, RunFilter, Status, StoreError, Turn};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::choices::one_of;
use super::{ApiError, Caller, DeliveryView, Reply, Shared};
use crate::desk::Desk;
use crate::outbox::RunView;
use crate::worker::Crew;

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

pub async fn list(desk: Shared, Query(query): Query<RunQuery>) -> Reply<Vec<RunView>> {
    let filter = RunFilter {
        status: query.status,
        trigger: query.trigger,
        parent: None,
        search: query.search,
        before: query.before,
        limit: query.limit.unwrap_or(50).min(MOST_LISTED),
    };
    Ok(Json(views(&desk, &filter).await?))
}

async fn views(desk: &Desk, filter: &RunFilter) -> Result<Vec<RunView>, StoreError> {
    let mut views = Vec::new();
    for page in desk.store.runs(filter).await?.chunks(64) {
        views.extend(try_join_all(page.iter().map(|row| RunView::read(&*desk.store, row))).await?);
    }
    Ok(views)
}

async fn view(desk: &Desk, id: RunId) -> Reply<RunView> {
    Ok(Json(
        RunView::read(&*desk.store, &desk.row(id).await?).await?,
    ))
}

pub async fn show(
    desk: Shared,
    Path(id): Path<RunId>,
    Query(Since { from }): Query<Since>,
) -> Reply<RunDetail> {
    let run = view(&desk, id).await?.0;
    let journal = desk.store.journal(id, from).await?;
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
    Ok(Json(RunDetail {
        run,
        journal: journal
            .iter()
            .map(nightdesk_core::store::Json::parse)
            .collect::<Result<_, _>>()?,
        children: views(&desk, &children).await?,
        deliveries: desk
            .store
            .deliveries(&deliveries)
            .await?
            .iter()
            .rev()
            .map(DeliveryView::of)
            .collect(),
    }))
}

pub async fn steer(
    desk: Shared,
    Path(id): Path<RunId>,
    Caller(by): Caller,
    Json(Words { text }): Json<Words>,
) -> Reply<RunView> {
    if text.trim().is_empty() {
        return Err(ApiError::usage("the instruction is blank"));
    }
    if desk
        .parts()
        .config
        .workflows
        .contains_key(&desk.row(id).await?.agent)
    {
        return Err(ApiError::usage(
            "a workflow's steps are fixed; steer one of its children",
        ));
    }
    let note = Note::new(Voice::Operator(by), desk.environment.secrets.mask(&text));
    desk.commit([Post::Steer(note).to(id)]).await?;
    view(&desk, id).await
}

pub async fn cancel(desk: Shared, Path(id): Path<RunId>, Caller(by): Caller) -> Reply<RunView> {
    desk.commit([Post::Cancel(format!("{by} cancelled it")).to(id)])
        .await?;
    // Ended here and now, as it may be far back in its thread, or have an agent that is gone.
    let crew = Crew::new(desk.0.clone(), CancellationToken::new());
    let store = desk.store.clone();
    let end = tokio::spawn(async move {
        if let Some(claim) = store.claim_one(id, Turn::Ignore).await? {
            crew.work_on(claim).await;
        }
        Ok::<_, StoreError>(())
    });
    end.await.map_err(anyhow::Error::from)??;
    view(&desk, id).await
}

pub async fn retry(desk: Shared, Path(id): Path<RunId>) -> Reply<RunView> {
    let (row, parts) = (desk.row(id).await?, desk.parts());
    if row.status == Status::Done {
        return Err(ApiError::usage(
            "the run is done; `nightdesk outbox retry ID` sends a result again",
        ));
    }
    let agent = parts.config.agents.get(&row.agent);
    let limits = agent
        .ok_or_else(|| ApiError::unknown("agent", &row.agent, parts.config.agents.keys()))?
        .permissions
        .limits;
    let record = Record::Retried { limits }.stored(desk.now());
    desk.commit([Op::Reopen { run: id, record }]).await?;
    view(&desk, id).await
}
