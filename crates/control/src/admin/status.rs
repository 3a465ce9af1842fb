//! The state of the whole daemon at a glance.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::Query;
use jiff::Timestamp;
use nightdesk_config::{TriggerConfig, TriggerKind};
use nightdesk_core::intake::TriggerHealth;
use nightdesk_core::intake::bookkeeping::Rejection;
use nightdesk_core::people::{Pause, Target};
use nightdesk_core::store::{Status, StoreError};
use nightdesk_core::usage::Usd;
use nightdesk_core::{budget, keys};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Access, Reply, Shared};
use crate::admin::days::{self, Day};
use crate::app::{Addresses, App};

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
    /// Stored runs, by status. A person who is limited to some agents gets only the unfinished ones.
    pub runs: BTreeMap<Status, u64>,
    /// Runs that have not ended.
    pub backlog: u64,
    #[schemars(with = "Option<String>")]
    pub oldest_queued: Option<Timestamp>,
    /// Approvals, questions and drafts that wait for a person.
    pub approvals: usize,
    pub pending_deliveries: u64,
    /// Alerts that are not in the outbox yet, as they are being gathered for a digest.
    #[serde(default)]
    pub queued_alerts: u64,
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
    pub health: TriggerHealth,
    /// Absent while a pause would hold the run.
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

pub async fn overview(app: Shared, access: Access) -> Reply<Overview> {
    Ok(Json(Overview::read(&app, &access).await?))
}

pub async fn days(
    app: Shared,
    access: Access,
    Query(Span { days }): Query<Span>,
) -> Reply<Vec<Day>> {
    Ok(Json(days::latest(&app, &access, days.unwrap_or(14)).await?))
}

impl Overview {
    pub async fn read(app: &App, access: &Access) -> Result<Self, StoreError> {
        let (config, store) = (&app.wiring().config, &app.store);
        let (policy, counts) = (&app.wiring().components.policy, access.counts(app).await?);
        let unfinished = counts.runs.iter().filter(|(status, _)| !status.has_ended());
        let mut paused: Vec<Pause> = store.documents(&keys::pauses(), 1_000).await?;
        paused.retain(|it| it.target == Target::All || access.covers_target(&it.target, policy));
        let (mut triggers, mut spend) = (Vec::new(), Vec::new());
        for (name, trigger) in
            (config.triggers.iter()).filter(|(name, _)| access.covers_trigger(name, policy))
        {
            triggers.push(trigger_status(app, name, trigger).await?);
        }
        for (name, agent) in config.agents.iter().filter(|(name, _)| access.covers(name)) {
            let (tokens, usd) = app
                .decider
                .read(|facts, env| budget::spent(budget::day_of(env.now), name, facts))
                .await?;
            let limits = config.daemon.limits.cap(agent.permissions.limits);
            spend.push(AgentSpend {
                agent: name.clone(),
                tokens,
                usd,
                tokens_per_day: limits.tokens_per_day,
                usd_per_day: limits.usd_per_day,
            });
        }
        let paused_model = |name: &String| {
            app.workplace
                .models
                .health()
                .paused(name)
                .cloned()
                .map(|outage| ModelStatus {
                    name: name.clone(),
                    since: outage.since,
                    error: outage.error,
                })
        };
        let store_error = app.decider.trouble.borrow().clone();
        Ok(Self {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            daemon: app.addresses.get().copied(),
            store_error,
            triggers,
            models: (config.models.keys())
                .filter(|name| access.covers_model(name, policy))
                .filter_map(paused_model)
                .collect(),
            backlog: unfinished.map(|(_, count)| count).sum(),
            runs: counts.runs,
            oldest_queued: counts.oldest_queued,
            approvals: access.count_requests(app).await?,
            pending_deliveries: counts
                .pending_deliveries
                .saturating_sub(counts.queued_alerts),
            queued_alerts: counts.queued_alerts,
            dead_deliveries: counts.dead_deliveries,
            paused,
            held: app.is_held().await?,
            spend,
        })
    }
}

async fn trigger_status(
    app: &App,
    name: &str,
    trigger: &TriggerConfig,
) -> Result<TriggerStatus, StoreError> {
    let next_fire = match &trigger.kind {
        TriggerKind::Schedule(schedule) if !is_paused(app, name).await? => schedule
            .fire_times(app.now(), 1)
            .ok()
            .and_then(|times| Some(times.first()?.timestamp())),
        _ => None,
    };
    Ok(TriggerStatus {
        name: name.to_owned(),
        kind: trigger.kind.name().to_owned(),
        health: app.intake(name).health().await?,
        next_fire,
        rejections: app
            .store
            .documents(&keys::rejections(name), REJECTIONS_SHOWN)
            .await?,
    })
}

async fn is_paused(app: &App, trigger: &str) -> Result<bool, StoreError> {
    let wiring = app.wiring();
    let policy = wiring.components.policy.triggers.get(trigger);
    let agent = policy.map(|it| Target::Agent(it.agent.clone()));
    let targets = [Target::All, Target::Trigger(trigger.to_owned())];
    let keys = Vec::from_iter(targets.iter().chain(&agent).map(Target::key));
    Ok(app.store.get(&keys).await?.iter().any(Option::is_some))
}
