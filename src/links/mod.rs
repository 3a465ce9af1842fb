//! Signed links. GET only shows the request, so a mail scanner decides nothing.

use std::sync::Arc;

use axum::body::to_bytes;
use axum::extract::{DefaultBodyLimit, FromRequest, Path, Request};
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Form, Router};
use futures_util::FutureExt;
use minijinja::value::Serde;
use minijinja::{Value, context};
use nightdesk_core::run::Decision;
use nightdesk_engine::links;

use crate::admin::{Caller, Shared, access};
use crate::app::App;
use crate::dashboard::forms::{Presses, TOO_LONG};
use crate::dashboard::request::{Card, Outcome, Standing, submit};
use crate::dashboard::standalone_page;

const PAGE: &str = include_str!("link.html");
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'";
/// A body is read only once the link's signature has been checked.
const MAX_FORM_BYTES: usize = 8 << 20;

type Link = Path<(String, String)>;
/// What the page says.
type Reply = (StatusCode, Value);

pub fn router(app: Arc<App>) -> Router {
    Router::new()
        .route("/approvals/{id}/{signature}", get(show).post(take_form))
        // A mail program may have cut the link short.
        .route(
            "/approvals/{id}",
            get(async |app: Shared| page(&app, None, wrong_link())),
        )
        .layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
        .layer(Extension(Presses::default()))
        .with_state(app)
}

async fn show(app: Shared, Path((id, signature)): Link) -> Response {
    if let Some(refusal) = unless_signed(&app, &id, &signature).await {
        return refusal;
    }
    let reply = match Standing::of(&app, &id).await {
        Ok(Standing::Open(request)) => card(StatusCode::OK, &Card::from(*request)),
        Ok(Standing::Closed(why)) => closed(&why, &[]),
        Err(_) => store_is_away(),
    };
    page(&app, Some(&id), reply)
}

async fn take_form(
    app: Shared,
    Extension(presses): Extension<Presses>,
    Path((id, signature)): Link,
    request: Request,
) -> Response {
    if let Some(refusal) = unless_signed(&app, &id, &signature).await {
        return refusal;
    }
    let (head, body) = request.into_parts();
    let Ok(fields) = to_bytes(body, MAX_FORM_BYTES).await else {
        return page(
            &app,
            Some(&id),
            undecided(StatusCode::PAYLOAD_TOO_LARGE, TOO_LONG),
        );
    };
    let request = Request::from_parts(head, fields.clone().into());
    let (holder, form) = (id.clone(), (signature, fields));
    let act = async move { page(&app, Some(&id), decide(&app, &id, request).await) };
    presses.once(holder, form, act.boxed()).await
}

async fn decide(app: &Shared, id: &str, request: Request) -> Reply {
    let Ok(Form(filled)) = Form::from_request(request, &()).await else {
        return undecided(StatusCode::BAD_REQUEST, "The form was not complete.");
    };
    match submit(app, id, Caller("link".to_owned()), filled).await {
        Ok(Outcome::Decided(_, decision)) => decided(decision),
        Ok(Outcome::Refused(status, refused)) => card(status, &refused),
        Ok(Outcome::Closed(why, filled)) => closed(&why, &filled.typed()),
        Err(_) => store_is_away(),
    }
}

async fn unless_signed(app: &App, id: &str, signature: &str) -> Option<Response> {
    match links::is_signed(&app.decider, id, signature).await {
        Ok(true) => None,
        Ok(false) => Some(page(app, None, wrong_link())),
        Err(_) => Some(page(app, None, store_is_away())),
    }
}

fn card(status: StatusCode, card: &Card) -> Reply {
    (status, context! { request => Serde(card) })
}

fn decided(decision: Decision) -> Reply {
    let (heading, text) = match decision {
        Decision::Approved => ("Approved", "The run goes on. You can close this page."),
        Decision::Denied => (
            "Denied",
            "The run goes on without it. You can close this page.",
        ),
        Decision::Answered => ("Sent", "The run goes on. You can close this page."),
    };
    (StatusCode::OK, context! { heading, text })
}

fn undecided(status: StatusCode, text: &str) -> Reply {
    (
        status,
        context! { heading => "Nothing was decided", text, can_retry => true },
    )
}

fn closed(text: &str, typed: &[&String]) -> Reply {
    (
        StatusCode::NOT_FOUND,
        context! { heading => "Nothing is left to decide", text, typed => Serde(typed) },
    )
}

fn wrong_link() -> Reply {
    let text = "A part of it may be missing. Copy all of it from the message that it came in.";
    (
        StatusCode::NOT_FOUND,
        context! { heading => "This link is wrong", text },
    )
}

fn store_is_away() -> Reply {
    let why = "The daemon cannot reach its store. Try again soon.";
    undecided(StatusCode::SERVICE_UNAVAILABLE, why)
}

/// `request` is the id in a link that is signed. Only its holder is told where the dashboard is.
fn page(app: &App, request: Option<&str>, (status, values): Reply) -> Response {
    let run = request.and_then(|id| id.split('-').next());
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    let url = access::configured_url(&app.environment, &app.wiring().config.daemon);
    let dashboard = run
        .and(url.ok().flatten())
        .map(|url| url.origin().ascii_serialization());
    match standalone_page(PAGE, context! { run, dashboard, ..values }) {
        Ok(html) => (status, headers, Html(html)).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}
