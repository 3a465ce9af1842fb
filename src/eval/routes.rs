//! The part of the control API that reads past runs for forks and cases.

use std::sync::Arc;

use axum::extract::{Path, Query};
use axum::routing::{get, post};
use axum::{Json, Router};
use nightdesk_core::id::RunId;
use serde::{Deserialize, Serialize};

use super::{Case, Cases, ForkOrder, export, fork};
use crate::admin::{ApiError, Reply, Shared};
use crate::desk::Desk;

/// Which events become cases.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Recent {
    pub last: u16,
    pub trigger: Option<String>,
}

pub fn routes() -> Router<Arc<Desk>> {
    Router::new()
        .route("/api/runs/{id}/fork", post(start_fork))
        .route("/api/runs/{id}/case", get(case))
        .route("/api/cases", get(recent))
}

async fn start_fork(
    desk: Shared,
    Path(id): Path<RunId>,
    Json(order): Json<ForkOrder>,
) -> Reply<RunId> {
    Ok(Json(fork::fork(&desk, &desk.row(id).await?, order).await?))
}

async fn case(desk: Shared, Path(id): Path<RunId>) -> Reply<Case> {
    let exported = export::case(&desk, &desk.row(id).await?).await?;
    exported.map(Json).map_err(ApiError::usage)
}

async fn recent(desk: Shared, Query(wanted): Query<Recent>) -> Reply<Cases> {
    Ok(Json(export::recent(&desk, wanted).await?))
}
