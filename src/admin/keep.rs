//! Backups of a running daemon's store. The caller saves them, so the daemon needs no right to.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::routing::get;
use futures_util::stream;
use nightdesk_store::backup;
use tokio::sync::mpsc;

use super::Shared;
use crate::app::App;

pub fn routes() -> Router<Arc<App>> {
    Router::new().route("/api/backup", get(download))
}

/// If the store fails on the way, the body lacks its last line, and so is no backup.
async fn download(app: Shared) -> Body {
    let (sender, mut chunks) = mpsc::channel(1);
    tokio::spawn(async move {
        if let Err(error) = backup::send(&*app.store, sender).await {
            tracing::error!("cannot make a backup: {error}");
        }
    });
    let next = move |context: &mut std::task::Context| {
        chunks.poll_recv(context).map(|chunk| chunk.map(anyhow::Ok))
    };
    Body::from_stream(stream::poll_fn(next))
}
