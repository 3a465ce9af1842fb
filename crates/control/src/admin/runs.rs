//! Looking at runs, and stepping in.

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::StatusCode;
use futures_util::future::try_join_all;
use nightdesk_core::id::RunId;
use nightdesk_core::outbox::RunView;
use nightdesk_core::run::{Entry, Record, Resume, State, StepView, outline};
use nightdesk_core::search::Search;
use nightdesk_core::store::{DeliveryFilter, RunFilter, RunRow, Status, StoreError, Turn};
use nightdesk_core::{journal, keys, operator};
use nightdesk_host::task;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use super::choices::one_of;
use super::{Access, Caller, DeliveryView, Reply, Shared};
use crate::api_error::ApiError;
use crate::app::App;

const MOST_LISTED: usize = 100_000;
const SEARCHED_AT_ONCE: usize = 500;
const MOST_RELATED: usize = 1_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, clap::Args)]
pub struct RunQuery {
    /// Only runs with this status
    #[arg(long, value_parser = one_of::<Status>())]
    pub status: Option<Status>,
    /// Only runs of this trigger
    #[arg(long)]
    pub trigger: Option<String>,
    /// Only runs with all these words in their event, answer, sender or reason
    #[arg(long, value_name = "WORDS")]
    pub search: Option<String>,
    /// Only runs of this sender, such as ann@example.com or github:octocat
    #[arg(long, value_name = "ADDRESS")]
    pub sender: Option<String>,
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
    /// A workflow's steps and items, if the whole journal was asked for.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<StepView>,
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
#[serde(deny_unknown_fields)]
pub struct Words {
    pub text: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub struct RetryOptions {
    /// Go on from this earlier step of the workflow
    #[arg(long, value_name = "STEP")]
    pub from: Option<String>,
    /// Go past the workflow's failed step or items
    #[arg(long)]
    pub skip: bool,
    /// Go past the one failed step or item, as if it had given this
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    pub result: Option<String>,
}

impl RetryOptions {
    fn resume(self) -> Result<Resume, ApiError> {
        match (self.from, self.skip, self.result) {
            (None, false, None) => Ok(Resume::Failed),
            (Some(step), false, None) => Ok(Resume::From(step)),
            (None, true, None) => Ok(Resume::Skip),
            (None, _, Some(text)) if text.trim().is_empty() => {
                Err(ApiError::usage("the result is blank"))
            }
            (None, _, Some(text)) => Ok(Resume::Result(text)),
            _ => Err(ApiError::usage(
                "go on from an earlier step or past the failed one, not both",
            )),
        }
    }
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
        before: query.before,
        limit: query.limit.unwrap_or(50).min(MOST_LISTED),
    };
    let rows = match Search::new(query.search.as_deref(), query.sender.as_deref()) {
        Some(search) => find(&app, &access, &search, filter).await?,
        None => access.runs(&app, &filter).await?,
    };
    Ok(Json(views(&app, rows).await?))
}

/// Reads a page at a time, so that the store goes on with other work in between.
async fn find(
    app: &App,
    access: &Access,
    search: &Search,
    mut filter: RunFilter,
) -> Result<Vec<RunRow>, StoreError> {
    let (wanted, mut found) = (
        std::mem::replace(&mut filter.limit, SEARCHED_AT_ONCE),
        Vec::new(),
    );
    while found.len() < wanted
        && let page = access.runs(app, &filter).await?
        && let Some(oldest) = page.last()
    {
        filter.before = Some(oldest.id);
        found.extend(crate::search::sift(&app.decider, search, page).await?);
    }
    found.truncate(wanted);
    Ok(found)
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
    let journal = (app.decider).read(|facts, _| journal::decode(&stored, facts));
    let journal = journal.await?;
    let is_workflow = |it: &Entry| matches!(&it.record, Record::Began(it) if !it.steps.is_empty());
    let whole = journal.iter().any(is_workflow).then(|| journal.clone());
    let state = whole.and_then(|entries| State::of(id, entries));
    Ok(Json(RunDetail {
        run,
        journal,
        steps: state.as_ref().map(outline).unwrap_or_default(),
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
    end_cancelled(&app, id).await?;
    view(&app, id).await
}

/// No worker may come to it soon: it may be far back in its thread, or have an agent that is gone.
pub(super) async fn end_cancelled(app: &App, id: RunId) -> Result<(), ApiError> {
    let workers = app.workers(CancellationToken::new());
    let end = task::spawn_for_result(workers.work_on_one(id, Turn::Ignore));
    end.await.map_err(anyhow::Error::from)??;
    Ok(())
}

pub async fn retry(
    app: Shared,
    Path(id): Path<RunId>,
    Caller(by): Caller,
    Query(options): Query<RetryOptions>,
) -> Reply<RunView> {
    let (row, wiring) = (app.row(id).await?, app.wiring());
    if row.status == Status::Done {
        return Err(ApiError::usage(
            "the run is done; `nightdesk outbox retry ID` sends a result again",
        ));
    }
    if let Some(parent) = row
        .parent
        .filter(|_| matches!(row.status, Status::Failed | Status::Cancelled))
        && app.store.run(parent).await?.is_some()
    {
        let state = app.decider.read(|facts, _| journal::state(parent, facts));
        if outline(&state.await?)
            .iter()
            .any(|step| step.has_result_for(id))
        {
            return Err(ApiError::usage(format!(
                "a person has given its result to run {parent}, so it would be done twice"
            )));
        }
    }
    let agent = wiring.components.policy.agents.get(&row.agent);
    let gone = || ApiError::usage(format!("the agent `{}` has left the config", row.agent));
    let (agent, resume) = (agent.ok_or_else(gone)?, options.resume()?);
    if row.status.has_ended() && (resume != Resume::Failed || !agent.steps.is_empty()) {
        let state = app
            .decider
            .read(|facts, _| journal::state(id, facts))
            .await?;
        if let Some(why) = state.objection_to(&resume, &agent.steps) {
            return Err(ApiError::usage(why));
        }
    }
    app.decider
        .write(operator::retry(
            id,
            agent.limits,
            resume,
            &by,
            &app.decider.env(),
        ))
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
