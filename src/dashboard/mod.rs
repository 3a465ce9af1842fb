//! What `admin` serves: pages for people, the control API and `/metrics`, all behind one guard.
//!
//! The pages are clients of the control API's handlers, and work without JavaScript.

mod actions;
mod chart;
mod guard;
mod login;
mod overview;
mod pages;
mod render;
mod timeline;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Router, middleware};

use self::guard::Guard;
use self::render::Refusal;
use crate::admin::{self, Shared};
use crate::api_error::ApiError;
use crate::app::App;
use crate::telemetry;

pub(crate) use self::render::standalone_page;

const ASSETS: [(&str, &str, &str); 3] = [
    ("style.css", "text/css", render::STYLE),
    ("live.js", "text/javascript", include_str!("assets/live.js")),
    ("icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

pub async fn router(app: Arc<App>) -> anyhow::Result<Router> {
    let guard = Guard::new(app.clone()).await?;
    let for_operators = Router::new()
        .route("/", get(overview::show))
        .route("/runs", get(pages::runs))
        .route("/runs/{id}", get(pages::run))
        .route("/runs/{id}/prompts/{index}", get(pages::prompt))
        .route("/runs/{id}/steer", post(actions::steer))
        .route("/runs/{id}/cancel", post(actions::cancel))
        .route("/runs/{id}/retry", post(actions::retry))
        .route("/approvals/{id}", post(actions::decide))
        .route("/triggers", get(pages::triggers))
        .route("/triggers/{name}/fire", post(actions::fire))
        .route("/pause", post(actions::pause))
        .route("/resume", post(actions::resume))
        .route("/outbox", get(pages::outbox))
        .route("/outbox/retry", post(actions::resend))
        .route("/outbox/{id}/drop", post(actions::give_up))
        .route("/metrics", get(metrics))
        .fallback(async || {
            Refusal(ApiError::new(
                StatusCode::NOT_FOUND,
                "there is no such page",
            ))
        })
        .layer(DefaultBodyLimit::max(admin::MAX_BODY_BYTES))
        .merge(admin::shared_routes())
        .layer(middleware::from_fn(guard::require_caller))
        .with_state(app);
    let for_anyone = ASSETS
        .into_iter()
        .fold(login::routes(), |router, (name, media_type, text)| {
            let asset = ([(header::CONTENT_TYPE, media_type)], text);
            router.route(&format!("/assets/{name}"), get(asset))
        })
        .with_state(guard.clone());
    Ok(for_operators
        .merge(for_anyone)
        .layer(middleware::from_fn_with_state(guard, guard::screen)))
}

async fn metrics(app: Shared) -> Result<impl IntoResponse, ApiError> {
    let text = telemetry::scrape(&app).await;
    let text = text.map_err(anyhow::Error::from)?;
    Ok(([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text))
}
