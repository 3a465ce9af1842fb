//! `POST /hooks/PATH`: offers a request to every trigger at its path, and gives one answer.

use std::collections::HashMap;
use std::sync::{Arc, PoisonError, RwLock};

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use axum::{Json, Router};
use nightdesk_core::submission::Receipt;
use nightdesk_host::intake::RunResult;
use percent_encoding::percent_decode_str;
use serde_json::json;

use super::body::{self, Memory};
use super::headers::Headers;
use super::hook::{Hook, Taken};
use super::refusal::Refusal;
use super::waiting::Waiting;

const GONE: &str = "the event was seen before, and its run is no longer kept";

/// Every webhook trigger, by path.
#[derive(Clone, Default)]
pub struct Hooks {
    by_path: Arc<RwLock<HashMap<String, Vec<Arc<Hook>>>>>,
    memory: Arc<Memory>,
    waiting: Arc<Waiting>,
}

impl Hooks {
    pub fn new(hooks: Vec<Hook>) -> Self {
        let all = Self::default();
        all.replace(hooks);
        all
    }

    /// Requests under way finish with the triggers that they began with.
    pub fn replace(&self, hooks: Vec<Hook>) {
        let mut by_path = HashMap::<_, Vec<_>>::new();
        for hook in hooks {
            let path = hook.path.clone();
            by_path.entry(path).or_default().push(Arc::new(hook));
        }
        *self.by_path.write().unwrap_or_else(PoisonError::into_inner) = by_path;
    }

    /// Has the callers who wait answered now, with their run's id.
    pub fn stop_waiting(&self) {
        self.waiting.stop.cancel();
    }

    pub fn router(&self) -> Router {
        Router::new()
            .route("/hooks/{*path}", post(receive))
            .with_state(self.clone())
    }

    fn at(&self, path: &str) -> Vec<Arc<Hook>> {
        let path = percent_decode_str(path.trim_end_matches('/')).decode_utf8_lossy();
        let by_path = self.by_path.read().unwrap_or_else(PoisonError::into_inner);
        by_path.get(path.as_ref()).cloned().unwrap_or_default()
    }
}

async fn receive(State(all): State<Hooks>, request: Request) -> Result<Response, Refusal> {
    let (head, body) = request.into_parts();
    let hooks = all.at(head.uri.path());
    let answer = offer(
        &hooks,
        Headers(&head.headers),
        body,
        &all.memory,
        &all.waiting,
    )
    .await;
    // A full backlog or a failing store raises its own alert.
    if let Err(refusal) = &answer
        && !matches!(refusal, Refusal::BacklogFull | Refusal::StoreFailing)
    {
        for hook in &hooks {
            hook.note(refusal).await;
        }
    }
    answer
}

/// Each trigger verifies for itself, so sharing a path shares no trust.
async fn offer(
    hooks: &[Arc<Hook>],
    headers: Headers<'_>,
    body: Body,
    memory: &Memory,
    waiting: &Waiting,
) -> Result<Response, Refusal> {
    let (mut claims, mut refusals) = (Vec::new(), Vec::new());
    for hook in hooks {
        match hook.claim(headers) {
            Ok(claim) => claims.push((hook, claim)),
            Err(refusal) => refusals.push(refusal),
        }
    }
    let Some(limit) = claims.iter().map(|(hook, _)| hook.max_body()).max() else {
        return Err(most_telling(refusals));
    };
    let mut share = memory.share();
    let body = body::read(body, limit, &mut share).await?;

    let mut receipts = Vec::new();
    // The last trigger gets the last handle, and frees the body before its event is stored.
    for ((hook, claim), body) in claims.iter().zip(std::iter::repeat_n(body, claims.len())) {
        match hook.take(claim, headers, body, memory).await {
            Ok(Taken::Receipt(receipt)) => receipts.push((*hook, receipt)),
            Ok(Taken::Challenge(challenge)) => {
                return Ok(Json(json!({ "challenge": challenge })).into_response());
            }
            Err(refusal) => refusals.push(refusal),
        }
    }
    // A 2xx would stop the sender from trying again for the trigger that could not store it.
    if receipts.is_empty() || refusals.iter().any(|r| r.status().is_server_error()) {
        return Err(most_telling(refusals));
    }
    drop(share);
    let (mut status, runs) = acknowledge(receipts.iter().map(|(_, receipt)| receipt));
    let mut answer = json!({});
    let is_wanted = |receipt: &Receipt| !matches!(receipt, Receipt::Unwanted { .. });
    if let Some((hook, receipt)) = (receipts.iter()).find(|it| it.0.waits() && is_wanted(&it.1)) {
        match hook.result(receipt, waiting).await {
            Some(RunResult::Ended(run)) => (status, answer) = (StatusCode::OK, json!(run)),
            Some(RunResult::Gone) => {
                (status, answer) = (StatusCode::GONE, json!({ "error": GONE }))
            }
            Some(RunResult::Pending) | None => status = StatusCode::ACCEPTED,
        }
    }
    answer["runs"] = json!(runs);
    Ok((status, Json(answer)).into_response())
}

/// The refusal of the trigger with which the request got furthest.
fn most_telling(refusals: Vec<Refusal>) -> Refusal {
    let rank = |refusal: &Refusal| {
        let is_verified = !matches!(refusal, Refusal::Unverified(_));
        (refusal.status().is_server_error(), is_verified)
    };
    let furthest = refusals.into_iter().max_by_key(rank);
    furthest.unwrap_or(Refusal::UnknownPath)
}

fn acknowledge<'a>(receipts: impl Iterator<Item = &'a Receipt>) -> (StatusCode, Vec<&'a String>) {
    let (mut status, mut runs) = (StatusCode::OK, Vec::new());
    for receipt in receipts {
        match receipt {
            Receipt::Stored { run } => {
                status = StatusCode::ACCEPTED;
                runs.push(run);
            }
            Receipt::SeenBefore { run } => runs.push(run),
            Receipt::Unwanted { .. } => {}
        }
    }
    (status, runs)
}
