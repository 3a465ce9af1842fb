//! Sends each run's trace when the run has ended. The journal is its source, so a trace is whole
//! even if the run waited for days, crashed or moved between nodes.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use axum::http::StatusCode;
use nightdesk_config::TracesConfig;
use nightdesk_control::app::App;
use nightdesk_core::id::RunId;
use nightdesk_core::store::StoreError;
use nightdesk_host::http;
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::spans::{attributes, spans_of};

/// With more runs than this waiting for the collector, further traces are dropped.
const MOST_WAITING: usize = 10_000;
const BATCH: usize = 64;
/// Collectors limit a request's size, so a batch is cut once it has this many spans.
const ENOUGH_SPANS: usize = 256;
const PATIENCE: Duration = Duration::from_secs(10);
const RETRY_SECONDS: [u64; 3] = [1, 5, 20];

/// After `stop`, it sends what is left and returns.
pub fn export_traces(app: Arc<App>, stop: CancellationToken) -> impl Future<Output = ()> {
    let (sender, mut ended) = mpsc::channel(MOST_WAITING);
    let _ = app.telemetry.ended.set(sender);
    async move {
        loop {
            let mut runs = Vec::new();
            tokio::select! {
                biased;
                _ = ended.recv_many(&mut runs, BATCH) => {}
                () = stop.cancelled() => return,
            }
            let traces = app.wiring().config.daemon.traces.clone();
            let (Some(traces), mut runs) = (traces, runs.into_iter()) else {
                continue;
            };
            while let before @ 1.. = runs.len() {
                if let Err(error) = export(&app, &traces, &mut runs).await {
                    let dropped = (before - runs.len()) as u64;
                    app.telemetry.meters.traces_dropped.inc_by(dropped);
                    tracing::warn!(dropped, "cannot send traces: {error:#}");
                }
            }
        }
    }
}

/// Takes as many runs as fit one request.
async fn export(
    app: &App,
    traces: &TracesConfig,
    runs: &mut impl Iterator<Item = RunId>,
) -> Result<()> {
    let mut spans = Vec::new();
    while spans.len() < ENOUGH_SPANS
        && let Some(run) = runs.next()
    {
        spans.extend(read(app, run, traces.content).await?);
    }
    let scope = json!({ "name": "nightdesk", "version": env!("CARGO_PKG_VERSION") });
    let service = json!({ "service.name": scope["name"], "service.version": scope["version"] });
    let body = json!({ "resourceSpans": [{
        "resource": { "attributes": attributes(service) },
        "scopeSpans": [{ "scope": scope, "spans": spans }],
    }] });

    let mut pauses = RETRY_SECONDS.into_iter().map(Duration::from_secs);
    loop {
        let request = traces
            .request(&app.environment)?
            .timeout(PATIENCE)
            .json(&body);
        let Err(error) = request.send().await.and_then(|it| it.error_for_status()) else {
            return Ok(());
        };
        match pauses.next() {
            Some(pause) if error.status().is_none_or(may_pass) => tokio::time::sleep(pause).await,
            _ => return Err(anyhow!(http::describe(error))),
        }
    }
}

/// The statuses that OTLP says to retry.
fn may_pass(status: StatusCode) -> bool {
    matches!(status.as_u16(), 429 | 502..=504)
}

async fn read(app: &App, run: RunId, content: bool) -> Result<Vec<Value>, StoreError> {
    let Some(row) = app.store.run(run).await? else {
        return Ok(Vec::new());
    };
    let journal = app
        .decider
        .read(|facts, _| nightdesk_core::journal::entries(run, facts))
        .await?;
    Ok(spans_of(&row, journal, &app.wiring().config, content))
}
