//! Signed links. GET only shows the request, so a mail scanner decides nothing.

use std::sync::Arc;

use aws_lc_rs::hmac;
use axum::extract::{DefaultBodyLimit, Path, State};
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::{Form, Router};
use minijinja::value::Serde;
use minijinja::{Environment, context};
use nightdesk_core::run::{Answer, Decision};
use nightdesk_core::store::StoreError;
use serde::Deserialize;
use url::Url;

use super::{AnswerError, Request, answer, visible};
use crate::desk::Desk;

const PAGE: &str = include_str!("link.html");
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'";

/// `None` without a `public_url`.
pub async fn of(
    desk: &Desk,
    public_url: Option<&Url>,
    id: &str,
) -> Result<Option<String>, StoreError> {
    let Some(base) = public_url else {
        return Ok(None);
    };
    let signature = hex::encode(hmac::sign(&signing_key(desk).await?, id.as_bytes()));
    Ok(Some(format!(
        "{}/approvals/{id}/{signature}",
        base.as_str().trim_end_matches('/')
    )))
}

async fn signing_key(desk: &Desk) -> Result<hmac::Key, StoreError> {
    let secret = desk.own_secret("approval links").await?;
    Ok(hmac::Key::new(hmac::HMAC_SHA256, secret.as_bytes()))
}

pub fn router(desk: Arc<Desk>) -> Router {
    Router::new()
        .route("/approvals/{id}/{signature}", get(show).post(decide))
        .layer(DefaultBodyLimit::max(256 << 10))
        .with_state(desk)
}

#[derive(Deserialize)]
struct Choice {
    decision: Decision,
    text: Option<String>,
}

async fn show(
    State(desk): State<Arc<Desk>>,
    Path((id, signature)): Path<(String, String)>,
) -> Result<Response, AnswerError> {
    verify(&desk, &id, &signature).await?;
    let request = Request::find(&desk, &id).await?;
    let request = request
        .filter(|request| desk.now() < request.expires)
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
    State(desk): State<Arc<Desk>>,
    Path((id, signature)): Path<(String, String)>,
    Form(Choice { decision, text }): Form<Choice>,
) -> Result<Response, AnswerError> {
    verify(&desk, &id, &signature).await?;
    answer(
        &desk,
        Answer::new(
            id,
            decision,
            text.map(|text| text.replace("\r\n", "\n")),
            "link",
        ),
    )
    .await?;
    let notice = match decision {
        Decision::Approved => "Approved. The run goes on.",
        Decision::Denied => "Denied. The run goes on without it.",
        Decision::Answered => "Sent. The run goes on.",
    };
    Ok(page(StatusCode::OK, context! { notice }))
}

async fn verify(desk: &Desk, id: &str, signature: &str) -> Result<(), AnswerError> {
    let signature = hex::decode(signature).unwrap_or_default();
    hmac::verify(&signing_key(desk).await?, id.as_bytes(), &signature)
        .map_err(|_| AnswerError::NotOpen(id.to_owned()))
}

impl IntoResponse for AnswerError {
    fn into_response(self) -> Response {
        let (status, notice) = match self {
            Self::NotOpen(_) => (
                StatusCode::NOT_FOUND,
                "This link is used up, expired or wrong.",
            ),
            Self::Unfit(why) => (StatusCode::BAD_REQUEST, why),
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
