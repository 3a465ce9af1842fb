//! Firing a trigger by hand.

use axum::Json;
use axum::extract::{Path, Query};
use bytes::Bytes;
use nightdesk_config::TriggerKind;
use nightdesk_core::id::RunId;
use nightdesk_core::run::Mode;
use nightdesk_core::submission::Receipt;
use nightdesk_host::intake::Intake;
use nightdesk_host::source::Sample;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Caller, Reply, Shared};
use crate::api_error::ApiError;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(default, deny_unknown_fields)]
pub struct FireOptions {
    /// The event's type, such as issues.opened
    #[arg(long = "type", value_name = "TYPE")]
    #[serde(rename = "type")]
    pub kind: Option<String>,
    /// Use the real model and reads, stub other calls, and deliver nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Really answer the saved event's sender, and do not only show what would be sent
    #[arg(long, conflicts_with = "dry_run")]
    pub live: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Fired {
    pub runs: Vec<RunId>,
    /// Why an event started no run.
    pub unwanted: Vec<String>,
}

pub async fn fire(
    app: Shared,
    Path(name): Path<String>,
    Query(options): Query<FireOptions>,
    Caller(by): Caller,
    body: Bytes,
) -> Reply<Fired> {
    let (wiring, environment, body) = (
        app.wiring(),
        &app.environment,
        Some(body).filter(|body| !body.is_empty()),
    );
    let triggers = &wiring.config.triggers;
    let trigger = triggers
        .get(&name)
        .ok_or_else(|| ApiError::unknown("trigger", &name, triggers.keys()))?;
    let intake = app.intake(&name);
    let live = (!options.dry_run).then_some(&*intake as &dyn Intake);
    let sample = match &trigger.kind {
        TriggerKind::Webhook(webhook) => {
            webhook.sample(&name, environment, body, options.kind.as_deref())
        }
        TriggerKind::Schedule(schedule) => schedule.sample(&name, environment, body, live).await,
        TriggerKind::Mail(mail) => mail.sample(&name, environment, body).await,
        TriggerKind::Slack(slack) => slack.sample(&name, environment, body),
        TriggerKind::Telegram(telegram) => telegram.sample(&name, environment, body),
    };
    let mut fired = Fired::default();
    let submissions = match sample? {
        Sample::Unwanted(reason) => {
            fired.unwanted.push(reason);
            Vec::new()
        }
        Sample::Events(submissions) => submissions,
        Sample::Listing { items, faults } => {
            if let Some(faults) = faults {
                if items.is_empty() {
                    return Err(anyhow::Error::msg(faults).into());
                }
                if let Some(live) = live {
                    live.reject(&faults, None)
                        .await
                        .map_err(anyhow::Error::from)?;
                }
                fired.unwanted.push(faults);
            }
            items
        }
    };
    for submission in submissions {
        let mode = match &submission.event.origin {
            _ if options.dry_run => Mode::Dry,
            Some(origin) if origin.is_answerable() && !options.live => Mode::Trial,
            _ => Mode::Manual,
        };
        match intake.fire(submission, mode, Some(by.clone())).await? {
            Receipt::Unwanted { reason } => fired.unwanted.push(reason),
            Receipt::Stored { run } => fired.runs.extend(run.parse::<RunId>()),
            Receipt::SeenBefore { .. } => {}
        }
    }
    if fired.runs.is_empty() && fired.unwanted.is_empty() {
        fired
            .unwanted
            .push("`discover` found nothing new".to_owned());
    }
    Ok(Json(fired))
}
