//! Signed links. GET only shows the request, so a mail scanner decides nothing.

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, FromRequest, Path, Request};
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::{Form, Json, Router};
use minijinja::value::Serde;
use minijinja::{Value, context};
use nightdesk_core::run::Decision;
use nightdesk_core::store::StoreError;
use nightdesk_engine::links;

use crate::admin::{Caller, Shared, access, people};
use crate::app::App;
use crate::dashboard::request::{Card, Filled, Standing, why_closed};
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
        .route("/approvals/{id}/{signature}", get(show).post(submit))
        // A mail program may have cut the link short.
        .route(
            "/approvals/{id}",
            get(async |app: Shared| page(&app, None, wrong_link())),
        )
        .layer(DefaultBodyLimit::max(MAX_FORM_BYTES))
        .with_state(app)
}

async fn show(app: Shared, link: Link) -> Response {
    let look = async {
        Ok(match Standing::of(&app, &link.0.0).await? {
            Standing::Open(request) => (
                StatusCode::OK,
                context! { request => Serde(Card::from(*request)) },
            ),
            Standing::Closed(answer) => closed(&why_closed(answer.as_ref()), None),
        })
    };
    if_signed(&app, &link, look).await
}

async fn submit(app: Shared, link: Link, request: Request) -> Response {
    let act = async {
        match Form::from_request(request, &()).await {
            Ok(Form(filled)) => decide(&app, &link.0.0, filled).await,
            Err(rejection) => Ok(undecided(
                rejection.status(),
                match rejection.status() {
                    StatusCode::PAYLOAD_TOO_LARGE => {
                        "The text is too long. Go back in your browser, and shorten it."
                    }
                    _ => "The form was not complete.",
                },
            )),
        }
    };
    if_signed(&app, &link, act).await
}

async fn decide(app: &Shared, id: &str, filled: Filled) -> Result<Reply, StoreError> {
    if let Standing::Open(request) = Standing::of(app, id).await? {
        let choice = filled.choice(&request);
        let (decision, by) = (choice.decision, Caller("link".to_owned()));
        match people::decide(app.clone(), Path(id.to_owned()), by, Json(choice)).await {
            Ok(_) => return Ok(decided(decision)),
            // Another click, or another person, was quicker.
            Err(error) if error.status == StatusCode::NOT_FOUND => {}
            Err(error) => {
                let card = Card::refused(*request, filled, error.message);
                return Ok((error.status, context! { request => Serde(card) }));
            }
        }
    }
    Ok(match Standing::of(app, id).await? {
        Standing::Closed(Some(answer)) if answer.by == "link" && filled.repeats(&answer) => {
            decided(answer.decision)
        }
        Standing::Closed(answer) => closed(&why_closed(answer.as_ref()), filled.text()),
        Standing::Open(_) => closed(&why_closed(None), filled.text()),
    })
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

fn closed(text: &str, typed: Option<&str>) -> Reply {
    (
        StatusCode::NOT_FOUND,
        context! { heading => "Nothing is left to decide", text, typed },
    )
}

fn wrong_link() -> Reply {
    let text = "A part of it may be missing. Copy all of it from the message that it came in.";
    (
        StatusCode::NOT_FOUND,
        context! { heading => "This link is wrong", text },
    )
}

async fn if_signed(
    app: &App,
    Path((id, signature)): &Link,
    reply: impl Future<Output = Result<Reply, StoreError>>,
) -> Response {
    let reply = match links::is_signed(&app.decider, id, signature).await {
        Ok(true) => reply.await,
        Ok(false) => return page(app, None, wrong_link()),
        Err(error) => Err(error),
    };
    match reply {
        Ok(reply) => page(app, id.split('-').next(), reply),
        Err(_) => {
            let why = "The daemon cannot reach its store. Try again soon.";
            page(app, None, undecided(StatusCode::SERVICE_UNAVAILABLE, why))
        }
    }
}

/// `run` is given only to the holder of a signed link, and so is the dashboard's address.
fn page(app: &App, run: Option<&str>, (status, values): Reply) -> Response {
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
