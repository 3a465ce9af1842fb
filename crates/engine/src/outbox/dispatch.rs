//! Hands out the deliveries that are due.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::FutureExt;
use jiff::Timestamp;
use nightdesk_core::{outbox::alerts, store::StoreError};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::Sender;

/// How long messages under way may delay a shutdown.
const DRAIN: Duration = Duration::from_secs(5);

/// Until the stop. Each channel has its own share of tasks, so a slow one holds up no other.
pub async fn dispatch(sender: Sender, stop: CancellationToken) {
    let (decider, mut sending) = (&sender.decider, Sending::default());
    let wakeups = decider.store.wakeups();
    while !stop.is_cancelled() {
        let posted = wakeups.outbox.notified();
        let wake_at = sending
            .fill(&sender)
            .await
            .unwrap_or_else(|error| Some(decider.retry_after(&error)));
        tokio::select! {
            () = stop.cancelled() => {}
            () = posted => {}
            Some(Ok(channel)) = sending.tasks.join_next() => sending.free(&channel),
            () = decider.sleep_until(wake_at) => {}
        }
    }
    let _ = tokio::time::timeout(DRAIN, sending.tasks.join_all()).await;
}

#[derive(Default)]
struct Sending {
    /// Each gives the name of its channel.
    tasks: JoinSet<String>,
    busy: HashMap<String, usize>,
}

impl Sending {
    fn free(&mut self, channel: &str) {
        self.busy
            .get_mut(channel)
            .into_iter()
            .for_each(|busy| *busy -= 1);
    }

    /// Gives the time at which more is due.
    async fn fill(&mut self, sender: &Sender) -> Result<Option<Timestamp>, StoreError> {
        while let Some(Ok(channel)) = self.tasks.try_join_next() {
            self.free(&channel);
        }
        let (components, store, mut due) =
            (sender.reloads.latest(), &sender.decider.store, Vec::new());
        for name in store.pending_channels().await? {
            let is_alerts = name == alerts::QUEUE;
            let width = match components.channels.get(&name) {
                Some(channel) => channel.concurrency(),
                // Another node may have it.
                None if store.is_shared() && !is_alerts => continue,
                None => 1,
            };
            let busy = self.busy.entry(name.clone()).or_default();
            if *busy >= width {
                continue;
            }
            let claimed = store
                .claim_deliveries(
                    &name,
                    if is_alerts {
                        alerts::BATCH
                    } else {
                        width - *busy
                    },
                )
                .await?;
            due.extend(claimed.next_due);
            if is_alerts && !claimed.deliveries.is_empty() {
                *busy += 1;
                self.tasks
                    .spawn(sender.clone().fan_out(claimed.deliveries).map(|()| name));
                continue;
            }
            for delivery in claimed.deliveries {
                *busy += 1;
                let (sender, name) = (sender.clone(), name.clone());
                self.tasks
                    .spawn(async move { sender.attempt(delivery).map(|()| name).await });
            }
        }
        Ok(due.into_iter().min())
    }
}
