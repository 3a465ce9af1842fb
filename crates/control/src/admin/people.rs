//! An operator's decisions: requests, pauses, trust and memories.

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::StatusCode;
use nightdesk_core::env::Change;
use nightdesk_core::id::RunId;
use nightdesk_core::keys;
use nightdesk_core::people::{self, Pause, Request, Target};
use nightdesk_core::run::{Answer, Decision};
use nightdesk_core::store::{Key, Op, StoreError};
use nightdesk_tools::recall::memory::{self, Memory};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Access, Caller, Reply, Shared};
use crate::api_error::ApiError;
use crate::app::App;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Choice {
    pub decision: Decision,
    /// An answer, a draft's new text, or a note for the model on an approval or a denial.
    pub text: Option<String>,
    /// All the arguments of an approved call, in place of the model's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum TargetKind {
    All,
    Trigger,
    Agent,
    Thread,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PauseOrder {
    /// If absent, the name tells.
    pub kind: Option<TargetKind>,
    /// For a thread: the id of one of its runs, or its key.
    #[serde(default)]
    pub name: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, clap::Args)]
pub struct MemoryQuery {
    /// Only this agent's
    #[arg(long)]
    pub agent: Option<String>,
    /// Only those about this sender, such as mail:ann@example.com
    #[arg(long)]
    pub sender: Option<String>,
}

pub async fn requests(app: Shared, access: Access) -> Reply<Vec<Request>> {
    let mut requests = access.requests(&app).await?;
    let restored: Option<jiff::Timestamp> = app.store.document(&keys::restored()).await?;
    for request in &mut requests {
        request.is_restored = restored.is_some_and(|at| request.created < at);
    }
    // Oldest first, so that a new one does not push another from under the pointer.
    requests.sort_by_key(|request| request.created);
    Ok(Json(requests))
}

pub async fn decide(
    app: Shared,
    Path(id): Path<String>,
    Caller(by): Caller,
    Json(choice): Json<Choice>,
) -> Reply<Request> {
    let answer = Answer {
        arguments: choice.arguments,
        ..Answer::new(id, choice.decision, choice.text, &by)
    };
    let policy = &app.wiring().components.policy;
    Ok(Json(
        app.decider
            .transact(|facts, env| people::answer(&answer, policy, facts, env))
            .await??,
    ))
}

pub async fn pause(
    app: Shared,
    access: Access,
    Caller(by): Caller,
    Json(order): Json<PauseOrder>,
) -> Reply<Target> {
    let pause = Pause {
        target: permitted(&app, &access, target(&app, order).await)?,
        by,
        since: app.now(),
        spares: None,
    };
    // It would replace a restore's pause, which holds more.
    if pause.target != Target::All || !app.is_held().await? {
        let policy = &app.wiring().components.policy;
        let begun = app.decider.transact(|facts, env| {
            people::pause(&pause, policy, facts, env).map(|ops| Change::new(ops, ()))
        });
        begun.await?;
    }
    Ok(Json(pause.target))
}

pub async fn resume(app: Shared, access: Access, Json(order): Json<PauseOrder>) -> Reply<Target> {
    let target = match target(&app, order.clone()).await {
        Ok(target) => Ok(target),
        Err(error) => left_paused(&app, &order).await?.ok_or(error),
    };
    let target = permitted(&app, &access, target)?;
    if app.store.raw_document(&target.key()).await?.is_none() {
        return Err(ApiError::new(
            StatusCode::CONFLICT,
            format!("{target} is not paused"),
        ));
    }
    app.decider.write(target.resume()).await?;
    Ok(Json(target))
}

fn permitted(
    app: &App,
    access: &Access,
    found: Result<Target, ApiError>,
) -> Result<Target, ApiError> {
    let target = match found {
        // It may suggest the names of others' agents.
        Err(error) if access.is_limited() && error.status == StatusCode::BAD_REQUEST => {
            Err(access.refusal())
        }
        found => found,
    }?;
    access.require_role(target.least_role())?;
    access.require(access.covers_target(&target, &app.wiring().components.policy))?;
    Ok(target)
}

/// A trigger or agent that left the config while it was paused.
async fn left_paused(app: &App, order: &PauseOrder) -> Result<Option<Target>, StoreError> {
    let (wiring, name) = (app.wiring(), &order.name);
    let may_be = |wanted: TargetKind| order.kind.is_none_or(|kind| kind == wanted);
    let mut gone = Vec::new();
    if may_be(TargetKind::Trigger) && !wiring.config.triggers.contains_key(name) {
        gone.push(Target::Trigger(name.clone()));
    }
    if may_be(TargetKind::Agent) && !wiring.config.agents.contains_key(name) {
        gone.push(Target::Agent(name.clone()));
    }
    for target in gone {
        if app.store.raw_document(&target.key()).await?.is_some() {
            return Ok(Some(target));
        }
    }
    Ok(None)
}

async fn target(app: &App, PauseOrder { kind, name }: PauseOrder) -> Result<Target, ApiError> {
    let config = &app.wiring().config;
    let may_be = |wanted| kind.is_none_or(|kind| kind == wanted);
    let (is_trigger, is_agent) = (
        config.triggers.contains_key(&name),
        config.agents.contains_key(&name),
    );
    if kind.is_none() && is_trigger && is_agent {
        return Err(ApiError::usage(format!(
            "`{name}` is both a trigger and an agent; put `trigger` or `agent` before it"
        )));
    }
    match name.parse::<RunId>() {
        _ if kind == Some(TargetKind::All) => Ok(Target::All),
        _ if may_be(TargetKind::Trigger) && is_trigger => Ok(Target::Trigger(name)),
        _ if may_be(TargetKind::Agent) && is_agent => Ok(Target::Agent(name)),
        _ if may_be(TargetKind::Thread) && name.starts_with("thread/") => {
            Ok(Target::Thread(Key::from_stored(name)))
        }
        Ok(run) if may_be(TargetKind::Thread) => {
            let row = app.row(run).await?;
            row.thread
                .map(Target::Thread)
                .ok_or_else(|| ApiError::usage(format!("run {run} is in no thread")))
        }
        _ if kind == Some(TargetKind::Thread) => Err(ApiError::usage(
            "name a thread by the id of one of its runs",
        )),
        _ => Err(ApiError::unknown(
            "trigger or agent",
            &name,
            config.triggers.keys().chain(config.agents.keys()),
        )),
    }
}

/// The operator has looked at what untrusted runs left in the agent's lasting workspace.
pub async fn trust_workspace(app: Shared, access: Access, Path(name): Path<String>) -> Reply<()> {
    let policy = &app.wiring().components.policy;
    access.require(access.covers_workspace_of(&name, policy))?;
    let agents = &policy.agents;
    let agent = agents
        .get(&name)
        .ok_or_else(|| ApiError::unknown("agent", &name, agents.keys()))?;
    let vouched = agent
        .workspace
        .iter()
        .map(|workspace| Op::Delete(workspace.taint.clone()));
    Ok(Json(app.decider.write(Vec::from_iter(vouched)).await?))
}

pub async fn memories(
    app: Shared,
    access: Access,
    Query(query): Query<MemoryQuery>,
) -> Reply<Vec<Memory>> {
    let mut memories =
        memory::list(&*app.store, query.agent.as_deref(), query.sender.as_deref()).await?;
    memories.retain(|memory| access.covers(&memory.agent));
    Ok(Json(memories))
}

pub async fn forget(app: Shared, Path(id): Path<String>) -> Reply<()> {
    match memory::forget(&*app.store, &id).await? {
        true => Ok(Json(())),
        false => Err(ApiError::new(
            StatusCode::NOT_FOUND,
            format!("there is no memory {id}"),
        )),
    }
}
