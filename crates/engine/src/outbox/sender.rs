//! One attempt at one delivery.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use nightdesk_core::intake::chat;
use nightdesk_core::message::{Message, SendError};
use nightdesk_core::outbox::{alerts, retry};
use nightdesk_core::store::{Delivery, DeliveryFilter, Op, StoreError};
use nightdesk_core::{env::Change, event::Attachment};
use nightdesk_host::channel::{Outgoing, Sent};

use crate::{Decider, Reloads};

#[derive(Clone)]
pub struct Sender {
    pub decider: Arc<Decider>,
    pub reloads: Reloads,
}

impl Sender {
    /// Tries a claimed delivery once, and stores how that went.
    pub async fn attempt(&self, mut claimed: Delivery) {
        let sending = AssertUnwindSafe(self.send(&mut claimed))
            .catch_unwind()
            .await;
        let result = sending
            .unwrap_or_else(|_| Err(SendError::Permanent("the channel panicked".to_owned())));
        let policy = &self.reloads.latest().policy;
        let Change { ops, value } =
            retry::after_attempt(claimed.clone(), result, &policy.daemon, &self.decider.env());
        if let Delivery {
            id,
            channel,
            state,
            last_error: Some(error),
            ..
        } = value
        {
            tracing::warn!(%id, channel, %state, error, "a delivery failed");
        }
        self.persist(&claimed, &ops).await;
    }

    /// Turns claimed alerts into messages.
    pub async fn fan_out(self, claimed: Vec<Delivery>) {
        let policy = &self.reloads.latest().policy;
        while let Some(first) = claimed.first() {
            match self
                .decider
                .read(|facts, env| alerts::fan_out(&claimed, policy, facts, env))
                .await
            {
                Ok(ops) => return self.persist(first, &ops).await,
                Err(_) => self.decider.pause_for_store().await,
            }
        }
    }

    async fn send(&self, delivery: &mut Delivery) -> Result<(), SendError> {
        let channel = self
            .reloads
            .latest()
            .channels
            .get(&delivery.channel)
            .cloned();
        let channel = channel.ok_or_else(|| {
            SendError::Permanent("the channel is no longer in the config".to_owned())
        })?;
        let message: Message = delivery
            .message
            .parse()
            .map_err(|error| SendError::Permanent(error.to_string()))?;
        let mut files = Vec::new();
        for (file, run) in message.files.iter().zip(delivery.run.iter().cycle()) {
            let content = self
                .decider
                .store
                .blob(file.owner.unwrap_or(*run), &file.blob)
                .await
                .map_err(SendError::temporary)?;
            files.push(Attachment {
                name: file.name.clone(),
                media_type: file.media_type.clone(),
                content: content.ok_or_else(|| {
                    SendError::Permanent(format!("the file {} is gone", file.name))
                })?,
            });
        }
        let id = delivery.id.to_string();
        let policy = self.reloads.latest().policy.clone();
        let outgoing = Outgoing {
            id: &id,
            created: delivery.created,
            message: &message,
            files: &files,
            has_buttons: chat::has_buttons(&message, &delivery.channel, &policy),
        };
        loop {
            let sent = (channel.send(&outgoing, delivery.parts_sent as usize)).await?;
            if let Sent::Posted { id, .. } = &sent {
                let ops = chat::posted(id, delivery, &message, &self.decider.env());
                self.persist(delivery, &ops).await;
            }
            if sent.is_last() {
                return Ok(());
            }
            let Change { ops, value } = retry::part_sent(delivery);
            self.persist(delivery, &ops).await;
            delivery.parts_sent = value;
        }
    }

    /// Commits `ops`, which change `claimed`. Its claim lasts until then, so this must not give up.
    async fn persist(&self, claimed: &Delivery, ops: &[Op]) {
        // If a failed commit was made after all, making it again would undo what has followed.
        while let Err(StoreError::Failing(_)) = self.decider.write(ops).await
            && !self.has_changed(claimed).await
        {}
    }

    async fn has_changed(&self, claimed: &Delivery) -> bool {
        let filter = DeliveryFilter {
            id: Some(claimed.id.clone()),
            limit: 1,
            ..DeliveryFilter::default()
        };
        loop {
            self.decider.pause_for_store().await;
            match self.decider.store.deliveries(&filter).await {
                Err(StoreError::Failing(_)) => {}
                found => return found.is_ok_and(|found| found.first() != Some(claimed)),
            }
        }
    }
}
