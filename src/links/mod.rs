//! Signed links. GET only shows the request, so a mail scanner decides nothing.

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::{Form, Router};
use minijinja::value::Serde;
use minijinja::{Environment, context};
use nightdesk_core::people::{AnswerError, Request, answer, visible};
use nightdesk_core::run::{Answer, Decision};
use nightdesk_core::store::StoreError;
use nightdesk_engine::links;
use serde::Deserialize;

use crate::app::App;

const PAGE: &str = include_str!("link.html");
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'";

pub fn router(app: Arc<App>) -> Router {
    Router::new()
        .route("/approvals/{id}/{signature}", get(show).post(decide))
        .layer(DefaultBodyLimit::max(256 << 10))
        .with_state(app)
}

#[derive(Deserialize)]
struct Choice {
    decision: Decision,
    text: Option<String>,
}

async fn show(
    State(app): State<Arc<App>>,
    Path((id, signature)): Path<(String, String)>,
) -> Result<Response, Refusal> {
    verify(&app, &id, &signature).await?;
    let request = app
        .decider
        .read(|facts, _| Request::find(&id, facts))
        .await?;
    let request = request
        .filter(|request| app.now() < request.expires)
        .ok_or(AnswerError::NotOpen(id))?;
    let expires = request.expires.strftime("%Y-%m-%d %H:%M UTC").to_string();
    Ok(page(
        StatusCode::OK,
        context! {
            arguments => request.exact_arguments(),
            files => request.file_names(),
            text => request.text.as_deref().map(visible),
            why => request.why.as_deref().map(visible),
            title => visible(&request.title),
            expires,
            request => Serde(request),
        },
    ))
}

async fn decide(
    State(app): State<Arc<App>>,
    Path((id, signature)): Path<(String, String)>,
    Form(Choice { decision, text }): Form<Choice>,
) -> Result<Response, Refusal> {
    verify(&app, &id, &signature).await?;
    let given = Answer::new(
        id,
        decision,
        text.map(|text| text.replace("\r\n", "\n")),
        "link",
    );
    let policy = &app.wiring().components.policy;
    app.decider
        .transact(|facts, env| answer(&given, policy, facts, env))
        .await??;
    let notice = match decision {
        Decision::Approved => "Approved. The run goes on.",
        Decision::Denied => "Denied. The run goes on without it.",
        Decision::Answered => "Sent. The run goes on.",
    };
    Ok(page(StatusCode::OK, context! { notice }))
}

async fn verify(app: &App, id: &str, signature: &str) -> Result<(), Refusal> {
    match links::is_signed(&app.decider, id, signature).await? {
        true => Ok(()),
        false => Err(AnswerError::NotOpen(id.to_owned()).into()),
    }
}

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
enum Refusal {
    Answer(#[from] AnswerError),
    Store(#[from] StoreError),
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let text = self.to_string();
        let (status, notice) = match self {
            Self::Answer(AnswerError::NotOpen(_)) => (
                StatusCode::NOT_FOUND,
                "This link is used up, expired or wrong.",
            ),
            Self::Answer(AnswerError::Unfit(_)) => (StatusCode::BAD_REQUEST, &*text),
            Self::Answer(AnswerError::Outdated(_)) => (StatusCode::CONFLICT, &*text),
            Self::Store(_) => (
                StatusCode::SERVICE_UNAVAILABLE,
                "The daemon cannot reach its store. Try again soon.",
            ),
        };
        page(status, context! { notice })
    }
}

fn page(status: StatusCode, values: minijinja::Value) -> Response {
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    // The name's ending turns escaping on.
    match Environment::new().render_named_str("link.html", PAGE, values) {
        Ok(html) => (status, headers, Html(html)).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}
