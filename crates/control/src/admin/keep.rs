//! Reads the whole store, to verify it or for a backup. The caller saves a backup, so the daemon
//! needs no right to.

use std::sync::Arc;

use axum::body::Body;
use axum::{Json, Router};
use futures_util::stream;
use nightdesk_core::journal;
use nightdesk_core::outbox::alerts::Alert;
use nightdesk_core::store::{RunFilter, StoreError};
use nightdesk_host::store::Condition;
use nightdesk_host::task;
use nightdesk_store::backup::{self, Summary};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::{Reply, Shared};
use crate::app::App;
use crate::routing::{get, post};

const LISTED_FAULTS: usize = 20;
const RUNS_PER_PAGE: usize = 200;

pub fn routes() -> Router<Arc<App>> {
    Router::new()
        .route("/api/backup", get(download))
        .route("/api/verify", post(verify))
}

#[derive(Default, Serialize, Deserialize)]
pub struct Verified {
    #[serde(flatten)]
    pub summary: Summary,
    pub faults: u64,
    pub first_faults: Vec<String>,
    /// The files were damaged, and have been written anew from the daemon's memory.
    pub is_mended: bool,
}

impl Verified {
    pub const MENDED: &str = "the store's files were damaged, and have been written anew from the \
        daemon's memory; nothing is lost, but check the disk";

    fn report(&mut self, fault: String) {
        self.faults += 1;
        if self.first_faults.len() < LISTED_FAULTS {
            self.first_faults.push(fault);
        }
    }
}

async fn verify(app: Shared) -> Reply<Verified> {
    let mut verified = Verified::default();
    verified.summary = backup::verify(&*app.store, |fault| verified.report(fault)).await?;
    read_journals(&app, &mut verified).await?;
    // Without a daemon, the store has only just been opened, and has no cache.
    if verified.faults == 0 && app.addresses.get().is_some() {
        verified.is_mended = app.store.inspect_files().await? == Condition::Damaged;
    }
    Ok(Json(verified))
}

/// The store does not know what a record means, nor which blobs it refers to.
async fn read_journals(app: &App, verified: &mut Verified) -> Result<(), StoreError> {
    let mut filter = RunFilter {
        limit: RUNS_PER_PAGE,
        ..RunFilter::default()
    };
    while let rows @ [.., oldest] = &app.store.runs(&filter).await?[..] {
        for id in rows.iter().map(|row| row.id) {
            let read = app.decider.read(|facts, _| journal::entries(id, facts));
            match read.await {
                Ok(_) => {}
                // It may have been pruned meanwhile.
                Err(StoreError::Unreadable(_)) if app.store.run(id).await?.is_none() => {}
                Err(StoreError::Unreadable(why)) => {
                    verified.report(format!("run {id} cannot be read: {why}"));
                }
                Err(error) => return Err(error),
            }
        }
        filter.before = Some(oldest.id);
    }
    Ok(())
}

/// If the store fails on the way, the body lacks its last line, and so is no backup.
async fn download(app: Shared) -> Body {
    let (sender, mut chunks) = mpsc::channel(1);
    task::spawn(async move {
        match backup::send(&*app.store, sender.clone()).await {
            Ok(()) => alert_to_damaged_files(&app).await,
            Err(error) => tracing::error!("cannot make a backup: {error}"),
        }
    });
    let next = move |context: &mut std::task::Context| {
        chunks.poll_recv(context).map(|chunk| chunk.map(anyhow::Ok))
    };
    Body::from_stream(stream::poll_fn(next))
}

/// A backup made from the cache is good, and says nothing of the disk. For most stores it is the
/// only regular check.
async fn alert_to_damaged_files(app: &App) {
    let text = match app.store.inspect_files().await {
        Ok(Condition::Whole) => return,
        Ok(Condition::Damaged) => Verified::MENDED.to_owned(),
        Err(error) => format!("the store cannot be checked on the disk: {error}"),
    };
    let text = format!("The backup is good, but {text}.");
    let alert = Alert::new("store files", "The store's files need a look", text);
    if let Err(error) = app.raise(alert).await {
        tracing::error!("cannot raise an alert about the store's files: {error}");
    }
}
