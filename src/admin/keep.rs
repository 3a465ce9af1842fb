//! Backups of a running daemon's store.

use std::path::PathBuf;
use std::sync::Arc;

use axum::routing::post;
use axum::{Json, Router};

use super::{Reply, Shared};
use crate::desk::Desk;
use crate::store::backup::{self, Summary};

pub fn routes() -> Router<Arc<Desk>> {
    Router::new().route("/api/backup", post(write))
}

async fn write(desk: Shared, Json(file): Json<PathBuf>) -> Reply<Summary> {
    Ok(Json(backup::write(&*desk.store, &file).await?))
}
