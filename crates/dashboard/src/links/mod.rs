//! Signed links. GET only shows the request, so a mail scanner decides nothing.

mod page;
mod rating;

use std::sync::Arc;

use axum::body::to_bytes;
use axum::extract::{DefaultBodyLimit, FromRequest, Path, Request};
use axum::http::StatusCode;
use axum::response::Response;
use axum::{Extension, Form, Router};
use futures_util::FutureExt;
use minijinja::context;
use minijinja::value::Serde;
use nightdesk_control::admin::{Caller, Shared};
use nightdesk_control::app::App;
use nightdesk_control::routing::{get, post};
use nightdesk_core::run::Decision;

use self::page::{Reply, page, store_is_away, undecided, unless_signed, wrong_link};
use crate::forms::{Presses, too_long};
use crate::request::{Card, Outcome, Standing, submit};

/// A body is read only once the link's signature has been checked.
const MAX_FORM_BYTES: usize = 8 << 20;

type Link = Path<(String, String)>;

pub fn router(app: Arc<App>) -> Router {
    Router::new()
        .route(
            "/approvals/{id}/{signature}",
            get(show).merge(post(take_form)),
        )
        .route(
            "/approvals/feedback/{run}/{signature}",
            get(rating::show).merge(post(rating::take_form)),
        )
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
            undecided(StatusCode::PAYLOAD_TOO_LARGE, &too_long(MAX_FORM_BYTES)),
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

fn closed(text: &str, typed: &[&String]) -> Reply {
    (
        StatusCode::NOT_FOUND,
        context! { heading => "Nothing is left to decide", text, typed => Serde(typed) },
    )
}
