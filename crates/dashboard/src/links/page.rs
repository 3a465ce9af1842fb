//! The page that every signed link leads to.

use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use minijinja::{Value, context};
use nightdesk_control::admin::access;
use nightdesk_control::app::App;
use nightdesk_engine::links;

use crate::standalone_page;

const PAGE: &str = include_str!("link.html");
const POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'";

/// What the page says.
pub type Reply = (StatusCode, Value);

pub async fn unless_signed(app: &App, id: &str, signature: &str) -> Option<Response> {
    match links::is_signed(&app.decider, id, signature).await {
        Ok(true) => None,
        Ok(false) => Some(page(app, None, wrong_link())),
        Err(_) => Some(page(app, None, store_is_away())),
    }
}

pub fn undecided(status: StatusCode, text: &str) -> Reply {
    (
        status,
        context! { heading => "Nothing was decided", text, can_retry => true },
    )
}

pub fn wrong_link() -> Reply {
    let text = "A part of it may be missing. Copy all of it from the message that it came in.";
    (
        StatusCode::NOT_FOUND,
        context! { heading => "This link is wrong", text },
    )
}

pub fn store_is_away() -> Reply {
    let why = "The daemon cannot reach its store. Try again soon.";
    undecided(StatusCode::SERVICE_UNAVAILABLE, why)
}

/// `request` is the id in a link that is signed. Only its holder is told where the dashboard is.
pub fn page(app: &App, request: Option<&str>, (status, values): Reply) -> Response {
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
