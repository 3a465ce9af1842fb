//! Polls for updates. Telegram keeps each one until a later poll confirms it, so there is no cursor.

use std::collections::HashSet;
use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::ensure;
use async_trait::async_trait;
use nightdesk_core::submission::Health;
use nightdesk_host::clock::Clock;
use nightdesk_host::intake::{Intake, IntakeError};
use nightdesk_host::source::Source;
use nightdesk_host::task;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::api::{BotApi, HAS_RIVAL, HAS_WEBHOOK};
use super::message::{self, Bot};
use super::press;
use crate::chat::allow::UserId;
use crate::chat::fault::{Backoff, Fault};
use crate::chat::filter::Filter;
use crate::chat::inbox::Inbox;

/// How long Telegram holds a poll that finds nothing.
const POLL_SECONDS: u64 = 25;
/// Between polls that find nothing, should a server not hold them.
const LEAST_INTERVAL: Duration = Duration::from_millis(250);
/// While updates wait for room in the backlog. Presses behind them wait this long too.
const WHILE_FULL: Duration = Duration::from_secs(2);
/// One conflict may be a node that is handing over.
const CONFLICTS_BEFORE_ALERT: u32 = 3;

pub struct Poller {
    pub trigger: String,
    pub api: Arc<BotApi>,
    pub allow: Vec<UserId>,
    pub mentions_only: bool,
    pub clock: Arc<dyn Clock>,
}

#[derive(Deserialize)]
struct Numbered {
    update_id: i64,
}

#[derive(Default)]
struct Progress {
    /// Confirms all updates before it. It is sent only until Telegram has answered to it, since
    /// the numbers start anew after an idle week.
    offset: Option<i64>,
    /// Updates that are dealt with, and cannot be confirmed because an earlier one is not.
    ahead: HashSet<i64>,
}

impl Poller {
    async fn keep_polling(&self, inbox: Inbox) {
        let (mut progress, mut backoff) = (Progress::default(), Backoff::default());
        let mut conflicts = 0_u32;
        loop {
            let Err(fault) = self.poll(&inbox, &mut progress, &mut backoff).await;
            // Rivals take turns, so the failure never lasts long enough for its own alert.
            if matches!(&fault, Fault::Passing(reason, _) if reason == HAS_RIVAL) {
                conflicts = conflicts.saturating_add(1);
                if conflicts == CONFLICTS_BEFORE_ALERT {
                    let text = format!("For the trigger `{}`, {HAS_RIVAL}.", self.trigger);
                    conflicts -= u32::from(inbox.intake.alert(&text).await.is_err());
                }
            }
            backoff.pause(Some(fault), &*inbox.intake).await;
        }
    }

    async fn poll(
        &self,
        inbox: &Inbox,
        progress: &mut Progress,
        backoff: &mut Backoff,
    ) -> Result<Infallible, Fault> {
        let bot: Bot = self.api.call("getMe", &json!({})).await?;
        // The first poll is not held, so that the trigger's health is known at once.
        let mut seconds = 0;
        loop {
            let began = Instant::now();
            let mut arguments =
                json!({ "timeout": seconds, "allowed_updates": ["message", "callback_query"] });
            if let Some(offset) = progress.offset {
                arguments["offset"] = json!(offset);
            }
            let updates: Vec<Box<RawValue>> = self.api.call("getUpdates", &arguments).await?;
            progress.offset = None;
            match self.take_all(&updates, &bot, inbox, progress).await {
                Ok(()) => inbox.intake.report(Health::Good).await,
                Err(full @ IntakeError::BacklogFull) => {
                    inbox.intake.report(Fault::from(full).health()).await;
                    sleep_until(began + WHILE_FULL).await;
                }
                Err(error) => return Err(error.into()),
            }
            // Only after a held poll, which is the one that a second poller breaks off.
            if seconds > 0 {
                *backoff = Backoff::default();
                if progress.offset.is_none() {
                    sleep_until(began + LEAST_INTERVAL).await;
                }
            }
            seconds = POLL_SECONDS;
        }
    }

    /// Behind a message that finds no room, presses and replies go on, since they make room.
    async fn take_all(
        &self,
        updates: &[Box<RawValue>],
        bot: &Bot,
        inbox: &Inbox,
        progress: &mut Progress,
    ) -> Result<(), IntakeError> {
        let mut is_full = false;
        for update in updates {
            let Ok(Numbered { update_id }) = serde_json::from_str(update.get()) else {
                continue;
            };
            let taken = match progress.ahead.remove(&update_id) {
                true => Ok(()),
                false => self.take(update.get(), is_full, bot, inbox).await,
            };
            match taken {
                Ok(()) if is_full => _ = progress.ahead.insert(update_id),
                Ok(()) => progress.offset = update_id.checked_add(1),
                Err(IntakeError::BacklogFull) => is_full = true,
                Err(error) => return Err(error),
            }
        }
        match is_full {
            true => Err(IntakeError::BacklogFull),
            false => Ok(()),
        }
    }

    async fn take(
        &self,
        update: &str,
        is_full: bool,
        bot: &Bot,
        inbox: &Inbox,
    ) -> Result<(), IntakeError> {
        let mut update = match crate::json::parse(update) {
            Ok(update) => update,
            Err(unfit) => {
                let reason = format!("an update from Telegram {unfit}");
                return inbox.intake.reject(&reason, None).await;
            }
        };
        if let Some(query) = update.get_mut("callback_query").map(Value::take) {
            let pressed = match press::read(&query) {
                Some(press) => Some(inbox.intake.press(press).await?),
                None => None,
            };
            task::spawn(press::show(self.api.clone(), query, pressed));
            return Ok(());
        }
        if let Some(reply) = message::reply(&update)
            && inbox.intake.reply(reply).await?
        {
            return Ok(());
        }
        let filter = Filter {
            allow: &self.allow,
            mentions_only: self.mentions_only,
        };
        match message::read(&update, filter, Some(bot)) {
            // Messages keep their order.
            Ok(_) if is_full => Err(IntakeError::BacklogFull),
            meaning => inbox.take(meaning, update).await,
        }
    }
}

#[async_trait]
impl Source for Poller {
    async fn watch(&self, intake: Arc<dyn Intake>, stop: CancellationToken) {
        let inbox = Inbox {
            trigger: self.trigger.clone(),
            clock: self.clock.clone(),
            intake,
        };
        stop.run_until_cancelled(self.keep_polling(inbox)).await;
    }

    /// Does not poll, which would break off a running daemon's poll.
    async fn probe(&self) -> anyhow::Result<()> {
        let webhook: Value = self.api.call("getWebhookInfo", &json!({})).await?;
        ensure!(
            webhook["url"].as_str().is_none_or(str::is_empty),
            HAS_WEBHOOK
        );
        Ok(())
    }
}
