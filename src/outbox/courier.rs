//! Sends what is due, and decides what becomes of each failure.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use jiff::Timestamp;
use nightdesk_core::event::Attachment;
use nightdesk_core::id::RunId;
use nightdesk_core::message::{Kind, Message};
use nightdesk_core::store::{
    Delivery, DeliveryFilter, DeliveryId, DeliveryState, Json, Op, StoreError,
};
use nightdesk_core::text::excerpt;
use nightdesk_host::channel::{Outgoing, SendError, Sent};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::alerts::{self, Alert};
use crate::desk::Desk;

/// Seconds after each failed attempt. The last one repeats.
const SCHEDULE: [u64; 10] = [1, 2, 5, 15, 30, 60, 300, 900, 1800, 3600];
const STORE_RETRY: Duration = Duration::from_secs(1);
/// How long messages under way may delay a shutdown.
const DRAIN: Duration = Duration::from_secs(5);

/// Every message enters the outbox here, so none leaves with a secret or a remote image in it.
pub fn post(
    desk: &Desk,
    id: DeliveryId,
    run: Option<RunId>,
    channel: &str,
    mut message: Message,
) -> Op {
    let secrets = &desk.environment.secrets;
    message.text = nightdesk_core::markdown::without_images(&secrets.mask(&message.text));
    secrets.mask_in_place(&mut message.subject);
    message
        .fields
        .values_mut()
        .for_each(|field| secrets.mask_json(field));
    Op::PutDelivery(pending(desk, id, run, channel, Json::of(&message)))
}

pub(super) fn pending(
    desk: &Desk,
    id: DeliveryId,
    run: Option<RunId>,
    channel: &str,
    message: Json,
) -> Delivery {
    let now = desk.now();
    Delivery {
        id,
        run,
        channel: channel.to_owned(),
        state: DeliveryState::Pending,
        due: now,
        created: now,
        attempts: 0,
        parts_sent: 0,
        last_error: None,
        message,
    }
}

/// Until the stop. Each channel has its own share of senders, so a slow one holds up no other.
pub async fn dispatch(desk: Arc<Desk>, stop: CancellationToken) {
    let wakeups = desk.store.wakeups();
    let mut lanes = Lanes::default();
    while !stop.is_cancelled() {
        let posted = wakeups.outbox.notified();
        let wake_at = lanes.fill(&desk).await.unwrap_or_else(|error| {
            desk.note_store(Some(&error));
            Some(desk.now() + STORE_RETRY)
        });
        tokio::select! {
            () = stop.cancelled() => {}
            () = posted => {}
            Some(Ok(channel)) = lanes.senders.join_next() => lanes.free(&channel),
            () = desk.doze(wake_at) => {}
        }
    }
    let _ = tokio::time::timeout(DRAIN, lanes.senders.join_all()).await;
}

#[derive(Default)]
struct Lanes {
    senders: JoinSet<String>,
    busy: HashMap<String, usize>,
}

impl Lanes {
    fn free(&mut self, channel: &str) {
        self.busy
            .get_mut(channel)
            .into_iter()
            .for_each(|busy| *busy -= 1);
    }

    /// Gives the time at which more is due.
    async fn fill(&mut self, desk: &Arc<Desk>) -> Result<Option<Timestamp>, StoreError> {
        while let Some(Ok(channel)) = self.senders.try_join_next() {
            self.free(&channel);
        }
        let (parts, mut due) = (desk.parts(), Vec::new());
        for name in desk.store.pending_channels().await? {
            let width = match parts.channels.get(&name) {
                Some(channel) => channel.concurrency(),
                // Another node may have it.
                None if desk.store.is_shared() && name != alerts::QUEUE => continue,
                None => 1,
            };
            let busy = self.busy.entry(name.clone()).or_default();
            if *busy >= width {
                continue;
            }
            let most = if name == alerts::QUEUE {
                alerts::BATCH
            } else {
                width - *busy
            };
            let claimed = desk.store.claim_deliveries(&name, most).await?;
            due.extend(claimed.next_due);
            if name == alerts::QUEUE && !claimed.deliveries.is_empty() {
                *busy += 1;
                self.senders
                    .spawn(alerts::fan_out(desk.clone(), claimed.deliveries).map(|()| name));
                continue;
            }
            for delivery in claimed.deliveries {
                *busy += 1;
                let (desk, name) = (desk.clone(), name.clone());
                self.senders
                    .spawn(async move { attempt(&desk, delivery).map(|_| name).await });
            }
        }
        Ok(due.into_iter().min())
    }
}

/// Tries a delivery once, and stores how that went.
pub async fn attempt(desk: &Desk, mut delivery: Delivery) -> Delivery {
    let sending = AssertUnwindSafe(send(desk, &mut delivery))
        .catch_unwind()
        .await;
    let outcome =
        sending.unwrap_or_else(|_| Err(SendError::Permanent("the channel panicked".to_owned())));
    let (now, patience) = (
        desk.now(),
        desk.parts().config.daemon.retry_deliveries_for.0,
    );
    let claimed = delivery.clone();
    let waited: Duration = (0..delivery.attempts).map(delay).sum();
    (delivery.state, delivery.due) = match &outcome {
        Ok(()) => (DeliveryState::Sent, now),
        Err(SendError::Temporary { retry_after, .. }) if waited < patience => {
            let wait = delay(delivery.attempts).mul_f64(desk.ids.jitter());
            (
                DeliveryState::Pending,
                now + wait.max(retry_after.unwrap_or_default()),
            )
        }
        Err(_) => (DeliveryState::Dead, now),
    };
    delivery.attempts += 1;
    delivery.last_error = outcome
        .err()
        .map(|error| excerpt(&desk.environment.secrets.mask(&error.to_string()), 500));

    let mut ops = vec![Op::PutDelivery(delivery.clone())];
    if let Some(error) = &delivery.last_error {
        let Delivery {
            id, channel, state, ..
        } = &delivery;
        tracing::warn!(%id, channel, %state, error, "a delivery failed");
        let is_alert = delivery
            .message
            .parse::<Message>()
            .is_ok_and(|message| message.kind == Kind::Alert);
        if *state == DeliveryState::Dead && !is_alert {
            let text = format!(
                "Delivery {id} to `{channel}` is dead: {error}\n\n`nightdesk outbox retry {id}` sends it again."
            );
            ops.push(
                Alert::new(
                    format!("dead {channel}"),
                    format!("A delivery to {channel} is dead"),
                    text,
                )
                .raise(desk),
            );
        }
    }
    persist(desk, &claimed, &ops).await;
    delivery
}

/// Commits `ops`, which change `claimed`. Its claim lasts until then, so this must not give up.
pub(super) async fn persist(desk: &Desk, claimed: &Delivery, ops: &[Op]) {
    while let Err(StoreError::Failing(_)) = desk.commit(ops).await {
        // If the commit was made after all, making it again would undo what has followed.
        if has_changed(desk, claimed).await {
            return;
        }
    }
}

async fn has_changed(desk: &Desk, claimed: &Delivery) -> bool {
    let filter = DeliveryFilter {
        id: Some(claimed.id.clone()),
        limit: 1,
        ..DeliveryFilter::default()
    };
    loop {
        desk.environment.clock.sleep(STORE_RETRY).await;
        match desk.store.deliveries(&filter).await {
            Err(StoreError::Failing(_)) => {}
            found => return found.is_ok_and(|found| found.first() != Some(claimed)),
        }
    }
}

fn delay(failures: u32) -> Duration {
    Duration::from_secs(SCHEDULE[(failures as usize).min(SCHEDULE.len() - 1)])
}

async fn send(desk: &Desk, delivery: &mut Delivery) -> Result<(), SendError> {
    let channel = desk.parts().channels.get(&delivery.channel).cloned();
    let channel = channel
        .ok_or_else(|| SendError::Permanent("the channel is no longer in the config".to_owned()))?;
    let message: Message = delivery
        .message
        .parse()
        .map_err(|error| SendError::Permanent(error.to_string()))?;
    let mut files = Vec::new();
    for (file, run) in message.files.iter().zip(delivery.run.iter().cycle()) {
        let content = desk
            .store
            .blob(*run, &file.blob)
            .await
            .map_err(SendError::temporary)?;
        files.push(Attachment {
            name: file.name.clone(),
            media_type: file.media_type.clone(),
            content: content
                .ok_or_else(|| SendError::Permanent(format!("the file {} is gone", file.name)))?,
        });
    }
    let outgoing = Outgoing {
        id: &delivery.id.0,
        created: delivery.created,
        message: &message,
        files: &files,
    };
    while channel
        .send(&outgoing, delivery.parts_sent as usize)
        .await?
        == Sent::MoreParts
    {
        let (id, parts) = (delivery.id.clone(), delivery.parts_sent + 1);
        persist(desk, delivery, &[Op::PartsSent { id, parts }]).await;
        delivery.parts_sent = parts;
    }
    Ok(())
}
