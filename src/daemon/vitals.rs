//! Signs of life for systemd and an outside monitor. They stop when the store or the workers do.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use nightdesk_core::keys;
use nightdesk_core::store::Op;
use nightdesk_host::setting::Setting;
use sd_notify::NotifyState;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use crate::desk::Desk;
use crate::worker::Crew;

const PATIENCE: Duration = Duration::from_secs(20);

pub async fn run(desk: Arc<Desk>, crew: Crew, stop: CancellationToken) {
    let all = async {
        tokio::join!(
            feed_watchdog(&desk, &crew),
            beat(&desk, &crew),
            nurse_store(&desk)
        )
    };
    stop.run_until_cancelled(all).await;
}

async fn writes(desk: &Desk) -> bool {
    desk.commit([Op::put(keys::probe(), &desk.now(), None)])
        .await
        .is_ok()
}

async fn is_well(desk: &Desk, crew: &Crew) -> bool {
    timeout(PATIENCE, async {
        tokio::join!(writes(desk), crew.ping()).0
    })
    .await
        == Ok(true)
}

async fn feed_watchdog(desk: &Desk, crew: &Crew) {
    let Some(limit) = sd_notify::watchdog_enabled() else {
        return;
    };
    loop {
        if is_well(desk, crew).await {
            super::tell_systemd(&[NotifyState::Watchdog]);
        }
        sleep(limit / 4).await;
    }
}

async fn beat(desk: &Desk, crew: &Crew) {
    loop {
        let daemon = desk.parts().config.daemon.clone();
        if let Some(url) = &daemon.heartbeat
            && is_well(desk, crew).await
            && let Err(error) = fetch(desk, url).await
        {
            tracing::warn!("the heartbeat failed: {error:#}");
        }
        sleep(daemon.heartbeat_every.0.max(Duration::from_millis(100))).await;
    }
}

async fn fetch(desk: &Desk, url: &Setting) -> Result<()> {
    let sent = desk
        .environment
        .http
        .get(desk.environment.url(url)?)
        .timeout(PATIENCE)
        .send()
        .await;
    Ok(sent
        .and_then(reqwest::Response::error_for_status)
        .map(drop)
        .map_err(reqwest::Error::without_url)?)
}

/// Without traffic, nothing else would notice that a failing store has mended.
async fn nurse_store(desk: &Desk) {
    let mut trouble = desk.store_trouble.subscribe();
    while trouble.wait_for(Option::is_some).await.is_ok() {
        sleep(Duration::from_secs(1)).await;
        writes(desk).await;
    }
}
