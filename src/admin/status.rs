//! The state of the whole daemon at a glance.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::Query;
use jiff::Timestamp;
use nightdesk_core::keys;
use nightdesk_core::store::{Status, StoreError};
use nightdesk_core::usage::Usd;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::people::MOST_REQUESTS;
use super::{Reply, Shared};
use crate::config::{TriggerConfig, TriggerKind};
use crate::desk::{Addresses, Desk};
use crate::intake::{Rejection, TriggerHealth};
use crate::people::{self, Pause};
use crate::telemetry::days::{self, Day};
use crate::worker::budget;

const REJECTIONS_SHOWN: usize = 10;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Overview {
    pub version: String,
    /// Where the daemon listens; absent if none is running.
    pub daemon: Option<Addresses>,
    /// Why the store is failing, if it is.
    pub store_error: Option<String>,
    pub triggers: Vec<TriggerStatus>,
    /// Those that are paused after failures.
    pub models: Vec<ModelStatus>,
    /// Stored runs, by status.
    pub runs: BTreeMap<Status, u64>,
    /// Runs that have not ended.
    pub backlog: u64,
    #[schemars(with = "Option<String>")]
    pub oldest_queued: Option<Timestamp>,
    /// Approvals, questions and drafts that wait for a person.
    pub approvals: usize,
    pub pending_deliveries: u64,
    pub dead_deliveries: u64,
    pub paused: Vec<Pause>,
    /// Whether a restore holds runs, deliveries, mailboxes and schedules until everything is resumed.
    #[serde(default)]
    pub held: bool,
    /// Since midnight UTC.
    pub spend: Vec<AgentSpend>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct TriggerStatus {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(flatten)]
    pub pulse: TriggerHealth,
    #[schemars(with = "Option<String>")]
    pub next_fire: Option<Timestamp>,
    /// The latest mails and slots that started no run, newest first.
    pub rejections: Vec<Rejection>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ModelStatus {
    pub name: String,
    #[schemars(with = "String")]
    pub since: Timestamp,
    pub error: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct AgentSpend {
    pub agent: String,
    pub tokens: u64,
    pub usd: Usd,
    pub tokens_per_day: u64,
    pub usd_per_day: Option<Usd>,
}

#[derive(Deserialize, JsonSchema)]
pub struct Span {
    /// How many days, today included; 14 if not given, and at most 400.
    days: Option<u32>,
}

pub async fn overview(desk: Shared) -> Reply<Overview> {
    Ok(Json(Overview::read(&desk).await?))
}

pub async fn days(desk: Shared, Query(Span { days }): Query<Span>) -> Reply<Vec<Day>> {
    Ok(Json(days::latest(&desk, days.unwrap_or(14)).await?))
}

impl Overview {
    pub async fn read(desk: &Desk) -> Result<Self, StoreError> {
        let (config, store) = (&desk.parts().config, &desk.store);
        let counts = store.counts().await?;
        let count = |status: &Status| counts.runs.get(status).copied().unwrap_or_default();
        let (mut triggers, mut spend) = (Vec::new(), Vec::new());
        for (name, trigger) in &config.triggers {
            triggers.push(trigger_status(desk, name, trigger).await?);
        }
        for (name, agent) in &config.agents {
            let (tokens, usd) = budget::spent(&**store, budget::day_of(desk.now()), name).await?;
            spend.push(AgentSpend {
                agent: name.clone(),
                tokens,
                usd,
                tokens_per_day: agent.permissions.limits.tokens_per_day,
                usd_per_day: agent.permissions.limits.usd_per_day,
            });
        }
        let paused_model = |name: &String| {
            desk.outages.paused(name).map(|outage| ModelStatus {
                name: name.clone(),
                since: outage.since,
                error: outage.error,
            })
        };
        let store_error = desk.store_trouble.borrow().clone();
        Ok(Self {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            daemon: desk.addresses.get().copied(),
            store_error,
            triggers,
            models: config.models.keys().filter_map(paused_model).collect(),
            runs: Status::VARIANTS
                .iter()
                .map(|status| (*status, count(status)))
                .collect(),
            backlog: Status::VARIANTS
                .iter()
                .filter(|status| !status.has_ended())
                .map(count)
                .sum(),
            oldest_queued: counts.oldest_queued,
            approvals: store.scan(&keys::requests(), MOST_REQUESTS).await?.len(),
            pending_deliveries: counts.pending_deliveries,
            dead_deliveries: counts.dead_deliveries,
            paused: store.documents(&keys::pauses(), 1_000).await?,
            held: people::is_held(&**store).await?,
            spend,
        })
    }
}

async fn trigger_status(
    desk: &Desk,
    name: &str,
    trigger: &TriggerConfig,
) -> Result<TriggerStatus, StoreError> {
    let next_fire = match &trigger.kind {
        TriggerKind::Schedule(schedule) => schedule
            .fire_times(desk.now(), 1)
            .ok()
            .and_then(|times| Some(times.first()?.timestamp())),
        _ => None,
    };
    Ok(TriggerStatus {
        name: name.to_owned(),
        kind: trigger.kind.name().to_owned(),
        pulse: desk.pulses.read(desk, name).await?.0,
        next_fire,
        rejections: desk
            .store
            .documents(&keys::rejections(name), REJECTIONS_SHOWN)
            .await?,
    })
}
