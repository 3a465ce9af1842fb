//! The part of the control API that reads past runs for forks and cases.

use std::sync::Arc;

use axum::extract::{Path, Query};
use axum::{Json, Router};
use nightdesk_core::id::RunId;

use crate::admin::{Reply, Shared};
use crate::api_error::ApiError;
use crate::app::App;
use crate::eval::{Case, Cases, ForkOrder, Recent, export, fork};
use crate::routing::{get, post};

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/api/runs/{id}/fork", post(start_fork))
        .route("/api/runs/{id}/case", get(case))
        .route("/api/cases", get(recent))
}

async fn start_fork(
    app: Shared,
    Path(id): Path<RunId>,
    Json(order): Json<ForkOrder>,
) -> Reply<RunId> {
    Ok(Json(fork::fork(&app, &app.row(id).await?, order).await?))
}

async fn case(app: Shared, Path(id): Path<RunId>) -> Reply<Case> {
    let exported = export::case(&app, &app.row(id).await?).await?;
    exported.map(Json).map_err(ApiError::usage)
}

async fn recent(app: Shared, Query(wanted): Query<Recent>) -> Reply<Cases> {
    Ok(Json(export::recent(&app, wanted).await?))
}
