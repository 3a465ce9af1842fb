//! Firing a trigger by hand.

use axum::Json;
use axum::extract::{Path, Query};
use bytes::Bytes;
use nightdesk_triggers::{Receipt, Sample};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{ApiError, Reply, Shared};
use crate::config::TriggerKind;
use crate::id::RunId;
use crate::intake;
use crate::run::Mode;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(default)]
pub struct FireOptions {
    /// The event's type, such as issues.opened
    #[arg(long = "type", value_name = "TYPE")]
    #[serde(rename = "type")]
    pub kind: Option<String>,
    /// Use the real model and reads, stub other calls, and deliver nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Fired {
    pub runs: Vec<RunId>,
    /// Why an event started no run.
    pub unwanted: Vec<String>,
}

pub async fn fire(
    desk: Shared,
    Path(name): Path<String>,
    Query(options): Query<FireOptions>,
    body: Bytes,
) -> Reply<Fired> {
    let (parts, site, body) = (
        desk.parts(),
        &desk.site,
        Some(body).filter(|body| !body.is_empty()),
    );
    let triggers = &parts.config.triggers;
    let trigger = triggers
        .get(&name)
        .ok_or_else(|| ApiError::unknown("trigger", &name, triggers.keys()))?;
    let sample = match &trigger.kind {
        TriggerKind::Webhook(webhook) => webhook.sample(&name, site, body, options.kind.as_deref()),
        TriggerKind::Schedule(schedule) => schedule.sample(&name, site, body).await,
        TriggerKind::Mail(mail) => mail.sample(&name, site, body).await,
    };
    let mut fired = Fired::default();
    match sample? {
        Sample::Unwanted(reason) => fired.unwanted.push(reason),
        Sample::Events(submissions) => {
            let mode = if options.dry_run {
                Mode::Dry
            } else {
                Mode::Manual
            };
            for submission in submissions {
                match intake::fire(&desk, trigger, submission, mode).await? {
                    Receipt::Unwanted { reason } => fired.unwanted.push(reason),
                    Receipt::Stored { run } | Receipt::SeenBefore { run } => {
                        fired.runs.extend(run.parse::<RunId>())
                    }
                }
            }
        }
    }
    Ok(Json(fired))
}
