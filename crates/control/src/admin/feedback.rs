//! Ratings, the corrections that people have made, and the examples among them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::StatusCode;
use nightdesk_core::corrections::examples::{self, Marked, Wording};
use nightdesk_core::corrections::{self, Correction, CorrectionId, Rating};
use nightdesk_core::env::Change;
use nightdesk_core::id::RunId;
use nightdesk_core::keys;
use nightdesk_core::store::Op;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Access, Caller, Reply, Shared};
use crate::api_error::ApiError;
use crate::app::App;
use crate::eval::Cases;
use crate::eval::corrections::{Made, case};

const MOST: usize = 1_000_000;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(default)]
pub struct FeedbackQuery {
    /// Only this agent's
    #[arg(long)]
    pub agent: Option<String>,
    /// Only those about this run
    #[arg(long, value_name = "ID")]
    pub run: Option<RunId>,
    /// Only those that are marked as examples
    #[arg(long)]
    pub examples: bool,
    /// At most this many, newest first; all if not given
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Feedback {
    #[serde(flatten)]
    pub correction: Correction,
    /// What the runs of all senders may be shown, if a person has marked it.
    pub example: Option<Marked>,
}

#[derive(Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Exported {
    /// By the ids of their corrections.
    #[schemars(with = "BTreeMap<String, serde_json::Value>")]
    pub cases: Cases,
    /// The corrections that make no case, and why.
    pub left_out: BTreeMap<String, String>,
}

pub async fn rate(
    app: Shared,
    access: Access,
    Path(run): Path<RunId>,
    Caller(by): Caller,
    Json(rating): Json<Rating>,
) -> Reply<Feedback> {
    // Whoever may see a sub-agent's run may not therefore teach that agent.
    access.require(access.covers(&app.row(run).await?.agent))?;
    let policy = &app.wiring().components.policy;
    let rated = (app.decider)
        .transact(|facts, env| corrections::rate(run, &rating, &by, policy, facts, env));
    with_example(&app, rated.await??).await
}

pub async fn list(
    app: Shared,
    access: Access,
    Query(query): Query<FeedbackQuery>,
) -> Reply<Vec<Feedback>> {
    let prefix = (query.run.into_iter()).fold(keys::corrections(), CorrectionId::of_run);
    let mut all: Vec<Correction> = app.store.documents(&prefix, MOST).await?;
    all.retain(|it| {
        access.covers(&it.agent) && query.agent.as_ref().is_none_or(|own| *own == it.agent)
    });
    all.sort_by_key(|it| Reverse(it.at));
    let limit = query.limit.unwrap_or(MOST);
    all.truncate(if query.examples { MOST } else { limit });
    let keys = Vec::from_iter(all.iter().map(Correction::example_key));
    let mut listed = Vec::new();
    for (correction, example) in all.into_iter().zip(app.store.get(&keys).await?) {
        let example = example.map(|json| json.parse()).transpose()?;
        if example.is_some() || !query.examples {
            listed.push(Feedback {
                correction,
                example,
            });
        }
    }
    listed.truncate(limit);
    Ok(Json(listed))
}

pub async fn export(app: Shared, access: Access, query: Query<FeedbackQuery>) -> Reply<Exported> {
    let mut exported = Exported::default();
    for Feedback { correction, .. } in list(app.clone(), access, query).await?.0 {
        let name = correction.id.to_string();
        match case(&app, &correction).await? {
            Made::Case(case) => _ = exported.cases.insert(name, *case),
            Made::LeftOut(why) => _ = exported.left_out.insert(name, why),
        }
    }
    Ok(Json(exported))
}

pub async fn show(app: Shared, Path(id): Path<CorrectionId>) -> Reply<Feedback> {
    with_example(&app, find(&app, &id).await?).await
}

pub async fn mark(
    app: Shared,
    Path(id): Path<CorrectionId>,
    Caller(by): Caller,
    Json(wording): Json<Wording>,
) -> Reply<Feedback> {
    let policy = &app.wiring().components.policy;
    let marked = app.decider.transact(|facts, env| {
        let Some(correction) = Correction::find(&id, facts)? else {
            return Ok(Change::none(Err(missing(&id))));
        };
        Ok(
            match examples::mark(&correction, &wording, &by, policy, facts, env)? {
                Ok(marked) => {
                    let unchanged = facts.unchanged(&id.under(keys::corrections()))?;
                    Change::new([unchanged, marked.store(&correction)], Ok(correction))
                }
                Err(why) => Change::none(Err(ApiError::usage(why))),
            },
        )
    });
    with_example(&app, marked.await??).await
}

pub async fn unmark(app: Shared, Path(id): Path<CorrectionId>) -> Reply<Feedback> {
    let correction = find(&app, &id).await?;
    app.decider
        .write([Op::Delete(correction.example_key())])
        .await?;
    with_example(&app, correction).await
}

pub async fn forget(app: Shared, Path(id): Path<CorrectionId>) -> Reply<()> {
    Ok(Json(
        app.decider.write(find(&app, &id).await?.erase()).await?,
    ))
}

async fn find(app: &App, id: &CorrectionId) -> Result<Correction, ApiError> {
    let found = app.decider.read(|facts, _| Correction::find(id, facts));
    found.await?.ok_or_else(|| missing(id))
}

async fn with_example(app: &App, correction: Correction) -> Reply<Feedback> {
    let example = app.store.document(&correction.example_key()).await?;
    Ok(Json(Feedback {
        correction,
        example,
    }))
}

fn missing(id: &CorrectionId) -> ApiError {
    ApiError::new(
        StatusCode::NOT_FOUND,
        format!("there is no correction {id}"),
    )
}
