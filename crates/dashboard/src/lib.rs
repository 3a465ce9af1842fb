//! What `admin` serves: pages for people, the control API and `/metrics`, all behind one guard.
//!
//! The pages are clients of the control API's handlers, and work without JavaScript.

mod actions;
mod arguments;
mod chart;
mod feedback;
mod forms;
mod guard;
pub mod links;
mod login;
mod overview;
mod pages;
mod render;
mod report;
mod request;
mod thread;
mod timeline;
mod visitor;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::handler::Handler;
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use axum::{Router, middleware};
use nightdesk_control::admin::{self, About, Needs, Shared};
use nightdesk_control::api_error::ApiError;
use nightdesk_control::app::App;
use nightdesk_control::gauges;
use nightdesk_control::routing::Verb;
use nightdesk_core::people::Role;

use self::guard::Guard;
use self::render::Refusal;

pub use self::render::standalone_page;

const ASSETS: [(&str, &str, &str); 3] = [
    ("style.css", "text/css", render::STYLE),
    ("live.js", "text/javascript", include_str!("assets/live.js")),
    ("icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

/// A page, or what a button does.
pub struct PageRoute {
    pub verb: Verb,
    pub path: &'static str,
    pub needs: Needs,
    handler: MethodRouter<Arc<App>>,
}

fn page<T>(
    verb: Verb,
    path: &'static str,
    needs: Needs,
    handler: impl Handler<T, Arc<App>>,
) -> PageRoute {
    PageRoute {
        verb,
        path,
        needs,
        handler: verb.serve(handler),
    }
}

/// They call the API's handlers and not its routes, so each says again what it needs.
#[rustfmt::skip]
pub fn routes() -> Vec<PageRoute> {
    use About::{Correction, Delivery, Everything, OwnAgents, Request, Run, Trigger};
    use Role::{Approver, Operator, Viewer};
    use Verb::{Get, Post};
    vec![
        page(Get, "/", Needs(Viewer, OwnAgents), overview::show),
        page(Get, "/runs", Needs(Viewer, OwnAgents), pages::runs),
        page(Get, "/runs/{id}", Needs(Viewer, Run), pages::run),
        page(Get, "/runs/{id}/prompts/{index}", Needs(Viewer, Run), pages::prompt),
        page(Post, "/runs/{id}/reply", Needs(Approver, Run), actions::reply),
        page(Post, "/runs/{id}/steer", Needs(Operator, Run), actions::steer),
        page(Post, "/runs/{id}/cancel", Needs(Operator, Run), actions::cancel),
        page(Post, "/runs/{id}/retry", Needs(Operator, Run), actions::retry),
        page(Post, "/runs/{id}/dismiss", Needs(Operator, Run), actions::dismiss),
        page(Post, "/approvals/{id}", Needs(Approver, Request), actions::decide),
        page(Get, "/triggers", Needs(Viewer, OwnAgents), pages::triggers),
        page(Post, "/triggers/{name}/fire", Needs(Operator, Trigger), actions::fire),
        page(Post, "/pause", Needs(Approver, OwnAgents), actions::pause),
        page(Post, "/resume", Needs(Approver, OwnAgents), actions::resume),
        page(Get, "/outbox", Needs(Viewer, OwnAgents), pages::outbox),
        page(Post, "/outbox/retry", Needs(Operator, OwnAgents), actions::resend),
        page(Post, "/outbox/{id}/drop", Needs(Operator, Delivery), actions::give_up),
        page(Post, "/runs/{id}/feedback", Needs(Approver, Run), feedback::rate),
        page(Get, "/feedback", Needs(Viewer, OwnAgents), feedback::list),
        page(Get, "/feedback/cases", Needs(Viewer, OwnAgents), feedback::download),
        page(Get, "/feedback/{id}", Needs(Viewer, Correction), feedback::show),
        page(Post, "/feedback/{id}/mark", Needs(Approver, Correction), feedback::mark),
        page(Post, "/feedback/{id}/unmark", Needs(Approver, Correction), feedback::unmark),
        page(Post, "/feedback/{id}/forget", Needs(Operator, Correction), feedback::erase),
        page(Post, "/forget", Needs(Operator, Everything), feedback::forget_sender),
        page(Get, "/report", Needs(Viewer, OwnAgents), report::show),
        page(Get, "/metrics", Needs(Viewer, Everything), metrics),
    ]
}

pub async fn router(app: Arc<App>) -> anyhow::Result<Router> {
    let guard = Guard::new(app.clone()).await?;
    let add = |router: Router<_>, page: PageRoute| {
        router.route(page.path, page.needs.guard::<Refusal>(page.handler, &app))
    };
    let for_people = routes()
        .into_iter()
        .fold(Router::new(), add)
        .fallback(not_found)
        .layer(DefaultBodyLimit::max(admin::MAX_BODY_BYTES))
        .layer(middleware::from_fn_with_state(
            forms::Presses::default(),
            forms::serve,
        ))
        .merge(admin::shared_routes(&app))
        .layer(middleware::from_fn_with_state(
            guard.clone(),
            login::require_caller,
        ))
        .with_state(app);
    let for_anyone = ASSETS
        .into_iter()
        .fold(login::routes(), |router, (name, media_type, text)| {
            let asset = ([(header::CONTENT_TYPE, media_type)], text);
            router.route(&format!("/assets/{name}"), get(asset))
        })
        .with_state(guard.clone());
    Ok(for_people
        .merge(for_anyone)
        .layer(middleware::from_fn_with_state(guard, guard::screen)))
}

async fn metrics(app: Shared) -> Result<impl IntoResponse, ApiError> {
    let text = gauges::scrape(&app).await;
    let text = text.map_err(anyhow::Error::from)?;
    Ok(([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text))
}

async fn not_found(uri: Uri) -> Response {
    let error = ApiError::new(StatusCode::NOT_FOUND, "there is no such page");
    match uri.path().starts_with("/api/") {
        true => error.into_response(),
        false => Refusal(error).into_response(),
    }
}
