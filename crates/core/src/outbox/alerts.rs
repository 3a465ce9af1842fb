//! Tells the operator, without flooding them.
//!
//! An alert is committed with its cause, as a delivery to an inner queue. The first on a topic goes
//! out at once; those that follow within the window go out as one when it ends.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::post::{pending, post};
use crate::env::Env;
use crate::facts::{Decided, Facts};
use crate::id::RunId;
use crate::keys;
use crate::message::{Kind, Message};
use crate::policy::Policy;
use crate::quote::quote;
use crate::run::Ending;
use crate::store::{Delivery, DeliveryId, Json, Op, RunRow, StoreError};
use crate::text::{cut_middle, excerpt};

/// No channel in a config can have these names.
pub const QUEUE: &str = "@alerts";
pub const LOG: &str = "@log";
pub const BATCH: usize = 50_000;
const LISTED_IN_DIGEST: usize = 10;
const LISTED_IN_DAILY_DIGEST: usize = 100;
const DAY: Duration = Duration::from_hours(24);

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

    /// For a run that went past errors and has no result, so that nobody else may hear of them.
    pub fn of_run_without_result(row: &RunRow, errors: &[String]) -> Self {
        let RunRow { id, trigger, .. } = row;
        let text = format!(
            "Run {id} of `{trigger}` has ended without a result, after errors:\n\n{}\n\n`nightdesk runs show {id}` has its steps.",
            quote(&cut_middle(&errors.join("\n"), 3_000))
        );
        Self {
            run: Some(*id),
            ..Self::new(
                format!("no result {trigger}"),
                format!("A run of {trigger} had errors and no result"),
                text,
            )
        }
    }

    pub fn of_failed_run(row: &RunRow, ending: &Ending) -> Self {
        let RunRow { id, trigger, .. } = row;
        let cause = json!(ending.cause);
        let summary = cut_middle(&ending.text, 3_000);
        let text = format!(
            "Run {id} of `{trigger}` failed:\n\n{}\n\n`nightdesk runs show {id}` has its steps.",
            quote(&format!("{}\n\n{summary}", ending.reason))
        );
        Self {
            run: Some(*id),
            ..Self::new(
                format!("failed {trigger} {cause}"),
                format!("A run of {trigger} failed"),
                text,
            )
        }
    }

    pub fn raise(mut self, env: &Env) -> Op {
        env.secrets.mask_in_place(&mut self.text);
        let id = DeliveryId(format!("alert-{}", env.new_id()));
        Op::PutDelivery(pending(id, None, QUEUE, Json::of(&self), env.now))
    }

    /// For a lasting trouble: no further alert on the topic until `until` or [`Self::recover`].
    pub fn raise_once(
        mut self,
        until: Option<Timestamp>,
        facts: &Facts,
        env: &Env,
    ) -> Decided<Vec<Op>> {
        let alarm = keys::alarm(&self.topic);
        if facts.raw(&alarm)?.is_some() {
            return Ok(Vec::new());
        }
        let [absent, put] = Op::insert(alarm, &env.now, until);
        self.topic = format!("{} began", self.topic);
        Ok(vec![absent, put, self.raise(env)])
    }

    /// Raises this alert if the topic has had one from [`Self::raise_once`].
    pub fn recover(mut self, facts: &Facts, env: &Env) -> Decided<Vec<Op>> {
        let alarm = keys::alarm(&self.topic);
        if facts.raw(&alarm)?.is_none() {
            return Ok(Vec::new());
        }
        self.topic = format!("{} ended", self.topic);
        Ok(vec![
            facts.unchanged(&alarm)?,
            Op::Delete(alarm),
            self.raise(env),
        ])
    }

    /// Of the store, which cannot carry an alert about itself: it fails so, or works again.
    pub fn of_store(trouble: Option<&str>, node: &str, env: &Env) -> Message {
        let (subject, text) = match trouble {
            Some(why) => (
                "The store is failing",
                format!(
                    "The store is failing for {node}: {why}\n\nWebhooks get 503 and runs wait until it works again."
                ),
            ),
            None => (
                "The store works again",
                format!("The store works again for {node}, and runs go on."),
            ),
        };
        Self::new("store", subject, env.mask(&text)).message(1)
    }

    fn message(self, count: usize) -> Message {
        let mut message = Message::new(Kind::Alert, self.subject, self.text);
        message.fields.insert("count".to_owned(), count.into());
        message.fields.insert("run".to_owned(), json!(self.run));
        message
    }
}

/// Turns queued alerts into messages for the `alerts` channels, or holds them for a digest.
pub fn fan_out(rows: &[Delivery], policy: &Policy, facts: &Facts, env: &Env) -> Decided<Vec<Op>> {
    let mut topics: BTreeMap<String, Vec<(&Delivery, Alert)>> = BTreeMap::new();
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
    let windows = Vec::from_iter(topics.keys().map(|topic| keys::alert_window(topic)));
    let (found, mut ops) = (facts.all_raw(&windows)?, Vec::new());
    let channels = match &policy.daemon.alerts[..] {
        [] => &[LOG.to_owned()],
        named => named,
    };
    for ((group, window), found) in topics.into_values().zip(windows).zip(found) {
        let open_until = found.and_then(|until| until.parse::<Timestamp>().ok());
        if let Some(due) = open_until.filter(|until| *until > env.now) {
            // The count changes, so that the engine can tell whether a commit in doubt was made.
            let hold = |row: &Delivery| Delivery {
                due,
                attempts: row.attempts + 1,
                ..row.clone()
            };
            ops.extend(group.into_iter().map(|(row, _)| Op::PutDelivery(hold(row))));
            continue;
        }
        let until = env.now
            + if group[0].1.is_daily {
                DAY
            } else {
                policy.daemon.alert_window
            };
        ops.push(Op::put(window, &until, Some(until)));
        ops.extend(
            group
                .iter()
                .map(|(row, _)| Op::DropDelivery(row.id.clone())),
        );
        let message = digest(&group);
        for (index, channel) in channels.iter().enumerate() {
            let id = DeliveryId(format!("{}-{index}", group[0].0.id));
            ops.push(post(id, None, channel, message.clone(), env));
        }
    }
    Ok(ops)
}

fn digest(group: &[(&Delivery, Alert)]) -> Message {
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
