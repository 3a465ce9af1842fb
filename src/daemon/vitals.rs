//! Signs of life for systemd and an outside monitor. They stop when the store or the workers do.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use nightdesk_control::app::App;
use nightdesk_core::keys;
use nightdesk_core::store::Op;
use nightdesk_engine::worker::WorkerPool;
use nightdesk_host::setting::Setting;
use sd_notify::NotifyState;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

const PATIENCE: Duration = Duration::from_secs(20);

pub async fn run(app: Arc<App>, workers: WorkerPool, stop: CancellationToken) {
    let all = async {
        tokio::join!(
            feed_watchdog(&app, &workers),
            beat(&app, &workers),
            nurse_store(&app)
        )
    };
    stop.run_until_cancelled(all).await;
}

async fn writes(app: &App) -> bool {
    app.decider
        .write([Op::put(keys::probe(), &app.now(), None)])
        .await
        .is_ok()
}

async fn is_well(app: &App, workers: &WorkerPool) -> bool {
    timeout(PATIENCE, async {
        tokio::join!(writes(app), workers.ping()).0
    })
    .await
        == Ok(true)
}

async fn feed_watchdog(app: &App, workers: &WorkerPool) {
    let Some(limit) = sd_notify::watchdog_enabled() else {
        return;
    };
    loop {
        if is_well(app, workers).await {
            super::tell_systemd(&[NotifyState::Watchdog]);
        }
        sleep(limit / 4).await;
    }
}

async fn beat(app: &App, workers: &WorkerPool) {
    loop {
        let daemon = app.wiring().config.daemon.clone();
        if let Some(url) = &daemon.heartbeat
            && is_well(app, workers).await
            && let Err(error) = fetch(app, url).await
        {
            tracing::warn!("the heartbeat failed: {error:#}");
        }
        sleep(daemon.heartbeat_every.0.max(Duration::from_millis(100))).await;
    }
}

async fn fetch(app: &App, url: &Setting) -> Result<()> {
    let sent = app
        .environment
        .http
        .get(app.environment.url(url)?)
        .timeout(PATIENCE)
        .send()
        .await;
    Ok(sent
        .and_then(reqwest::Response::error_for_status)
        .map(drop)
        .map_err(reqwest::Error::without_url)?)
}

/// Without traffic, nothing else would notice that a failing store has mended.
async fn nurse_store(app: &App) {
    let mut trouble = app.decider.trouble.subscribe();
    while trouble.wait_for(Option::is_some).await.is_ok() {
        sleep(Duration::from_secs(1)).await;
        writes(app).await;
    }
}
