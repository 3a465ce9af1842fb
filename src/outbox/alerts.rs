//! Tells the operator, without flooding them.
//!
//! An alert is committed with its cause, as a delivery to an inner queue. The first on a topic goes
//! out at once; those that follow within the window go out as one when it ends.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use nightdesk_core::id::RunId;
use nightdesk_core::keys;
use nightdesk_core::message::{Kind, Message};
use nightdesk_core::run::Ending;
use nightdesk_core::store::{Delivery, DeliveryId, Json, Op, RunRow, StoreError};
use nightdesk_core::text::{cut_middle, excerpt};
use nightdesk_host::channel::{Outgoing, Sent};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::courier::{pending, persist};
use super::post;
use crate::desk::{Desk, Parts};
use crate::people::quote;

/// No channel in a config can have these names.
pub const QUEUE: &str = "@alerts";
pub const LOG: &str = "@log";
pub(super) const BATCH: usize = 50_000;
const LISTED_IN_DIGEST: usize = 10;
const LISTED_IN_DAILY_DIGEST: usize = 100;
const DAY: Duration = Duration::from_hours(24);
/// How long a store must work before it counts as mended.
const STEADY: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Alert {
    /// Alerts with the same topic are one trouble.
    topic: String,
    subject: String,
    text: String,
    run: Option<RunId>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_daily: bool,
}

impl Alert {
    pub fn new(
        topic: impl Into<String>,
        subject: impl Into<String>,
        text: impl Into<String>,
    ) -> Self {
        Self {
            topic: topic.into(),
            subject: subject.into(),
            text: text.into(),
            run: None,
            is_daily: false,
        }
    }

    /// Those that follow it on its topic are gathered for a day, whatever `alert_window` is.
    #[must_use]
    pub fn daily(mut self) -> Self {
        self.is_daily = true;
        self
    }

    /// For a run that did not fail, and so raises no other.
    pub fn of_unknown_call(row: &RunRow, tool: &str) -> Self {
        let RunRow { id, trigger, .. } = row;
        let text = format!(
            "Run {id} of `{trigger}` has ended, and it is not known whether its call of `{tool}` took effect. \
             `nightdesk runs show {id}` has its steps."
        );
        Self {
            run: Some(*id),
            ..Self::new(
                format!("unknown {trigger} {tool}"),
                format!("A call of {tool} has an unknown outcome"),
                text,
            )
        }
    }

    pub fn of_failed_run(row: &RunRow, ending: &Ending) -> Self {
        let RunRow { id, trigger, .. } = row;
        let kind: String = ending
            .reason
            .chars()
            .filter(|c| !c.is_numeric())
            .take(40)
            .collect();
        let summary = cut_middle(&ending.text, 3_000);
        let text = format!(
            "Run {id} of `{trigger}` failed:\n\n{}\n\n`nightdesk runs show {id}` has its steps.",
            quote(&format!("{}\n\n{summary}", ending.reason))
        );
        Self {
            run: Some(*id),
            ..Self::new(
                format!("failed {trigger} {kind}"),
                format!("A run of {trigger} failed"),
                text,
            )
        }
    }

    pub fn raise(mut self, desk: &Desk) -> Op {
        desk.environment.secrets.mask_in_place(&mut self.text);
        let id = DeliveryId(format!("alert-{}", desk.new_id()));
        Op::PutDelivery(pending(desk, id, None, QUEUE, Json::of(&self)))
    }

    /// For a lasting trouble: no further alert on the topic until `until` or [`Self::recover`].
    pub async fn raise_once(
        mut self,
        desk: &Desk,
        until: Option<Timestamp>,
    ) -> Result<(), StoreError> {
        let alarm = keys::alarm(&self.topic);
        if desk.store.raw_document(&alarm).await?.is_some() {
            return Ok(());
        }
        let [absent, put] = Op::insert(alarm, &desk.now(), until);
        self.topic = format!("{} began", self.topic);
        unless_beaten(desk.commit([absent, put, self.raise(desk)]).await)
    }

    /// Raises this alert if the topic has had one from [`Self::raise_once`].
    pub async fn recover(mut self, desk: &Desk) -> Result<(), StoreError> {
        let key = keys::alarm(&self.topic);
        let value @ Some(_) = desk.store.raw_document(&key).await? else {
            return Ok(());
        };
        self.topic = format!("{} ended", self.topic);
        unless_beaten(
            desk.commit([
                Op::Expect {
                    key: key.clone(),
                    value,
                },
                Op::Delete(key),
                self.raise(desk),
            ])
            .await,
        )
    }

    fn message(self, count: usize) -> Message {
        let mut message = Message::new(Kind::Alert, self.subject, self.text);
        message.fields.insert("count".to_owned(), count.into());
        message.fields.insert("run".to_owned(), json!(self.run));
        message
    }
}

fn unless_beaten(outcome: Result<(), StoreError>) -> Result<(), StoreError> {
    match outcome {
        Err(StoreError::Conflict(_)) => Ok(()),
        outcome => outcome,
    }
}

fn channels(parts: &Parts) -> Vec<String> {
    match &parts.config.daemon.alerts[..] {
        [] => vec![LOG.to_owned()],
        named => named.to_vec(),
    }
}

/// Turns queued alerts into messages for the `alerts` channels, or holds them for a digest.
pub async fn fan_out(desk: Arc<Desk>, rows: Vec<Delivery>) {
    let Some(first) = rows.first().cloned() else {
        return;
    };
    let mut topics: BTreeMap<String, Vec<(Delivery, Alert)>> = BTreeMap::new();
    for row in rows {
        let unreadable = |error: StoreError| {
            Alert::new("unreadable", "An alert is unreadable", error.to_string())
        };
        let alert = row.message.parse().unwrap_or_else(unreadable);
        topics
            .entry(alert.topic.clone())
            .or_default()
            .push((row, alert));
    }
    let (parts, mut ops) = (desk.parts(), Vec::new());
    for (topic, group) in topics {
        let (window, now) = (keys::alert_window(&topic), desk.now());
        let open_until = desk
            .store
            .document::<Timestamp>(&window)
            .await
            .ok()
            .flatten();
        if let Some(due) = open_until.filter(|until| *until > now) {
            // `persist` tells by the change whether its commit was made.
            let hold = |row: Delivery| Delivery {
                due,
                attempts: row.attempts + 1,
                ..row
            };
            ops.extend(group.into_iter().map(|(row, _)| Op::PutDelivery(hold(row))));
            continue;
        }
        let until = match group[0].1.is_daily {
            true => now + DAY,
            false => now + parts.config.daemon.alert_window.0,
        };
        ops.push(Op::put(window, &until, Some(until)));
        ops.extend(
            group
                .iter()
                .map(|(row, _)| Op::DropDelivery(row.id.clone())),
        );
        let message = digest(&group);
        for (index, channel) in channels(&parts).iter().enumerate() {
            ops.push(post(
                &desk,
                DeliveryId(format!("{}-{index}", group[0].0.id)),
                None,
                channel,
                message.clone(),
            ));
        }
    }
    persist(&desk, &first, &ops).await;
}

fn digest(group: &[(Delivery, Alert)]) -> Message {
    let mut first = group[0].1.clone();
    if let more @ 1.. = group.len() - 1 {
        let _ = write!(first.subject, " (and {more} more)");
        let (listed, length) = match first.is_daily {
            true => (LISTED_IN_DAILY_DIGEST, 600),
            false => (LISTED_IN_DIGEST, 200),
        };
        let _ = write!(first.text, "\n\n{more} more like it:\n");
        for (_, alert) in group.iter().skip(1).take(listed) {
            // Without the marks and breaks of its own quote, as it is quoted again.
            let bare = alert.text.replace("\n> ", " ").replace('\u{200b}', "");
            let line = excerpt(&bare, length);
            let _ = write!(first.text, "\n{}", quote(&format!("- {line}")));
        }
        if let unlisted @ 1.. = more.saturating_sub(listed) {
            let _ = write!(first.text, "\n\n{unlisted} of them are not listed.");
        }
    }
    first.message(group.len())
}

/// An alert about the store cannot go through the store.
pub async fn watch_store(desk: Arc<Desk>, stop: CancellationToken) {
    let mut trouble = desk.store_trouble.subscribe();
    let watch = async {
        while let Ok(Some(why)) = trouble
            .wait_for(Option::is_some)
            .await
            .map(|why| why.clone())
        {
            let text = format!(
                "The store is failing: {why}\n\nWebhooks get 503 and runs wait until it works again."
            );
            send_from_memory(&desk, Alert::new("store", "The store is failing", text)).await;
            loop {
                let _ = trouble.wait_for(Option::is_none).await;
                if tokio::time::timeout(STEADY, trouble.wait_for(Option::is_some))
                    .await
                    .is_err()
                {
                    break;
                }
            }
            send_from_memory(
                &desk,
                Alert::new(
                    "store",
                    "The store works again",
                    "The store works again, and runs go on.",
                ),
            )
            .await;
        }
    };
    stop.run_until_cancelled(watch).await;
}

async fn send_from_memory(desk: &Desk, mut alert: Alert) {
    desk.environment.secrets.mask_in_place(&mut alert.text);
    tracing::error!("{}", alert.text);
    let (parts, message, id) = (
        desk.parts(),
        alert.message(1),
        format!("alert-{}", desk.new_id()),
    );
    let outgoing = Outgoing {
        id: &id,
        created: desk.now(),
        message: &message,
        files: &[],
    };
    for channel in parts
        .config
        .daemon
        .alerts
        .iter()
        .filter_map(|name| parts.channels.get(name))
    {
        let (mut part, mut pauses) = (0, [1, 5, 15].map(Duration::from_secs).into_iter());
        loop {
            match (channel.send(&outgoing, part).await, pauses.next()) {
                (Ok(Sent::MoreParts), _) => part += 1,
                (Err(_), Some(pause)) => tokio::time::sleep(pause).await,
                (Ok(Sent::Whole), _) | (Err(_), None) => break,
            }
        }
    }
}
