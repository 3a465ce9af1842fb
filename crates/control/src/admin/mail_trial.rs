//! Dry runs of mail, for a command that tries many and reports on each.

use axum::Json;
use axum::extract::{Path, Query};
use bytes::Bytes;
use nightdesk_config::{Config, TriggerKind};
use nightdesk_core::id::RunId;
use nightdesk_core::run::Mode;
use nightdesk_core::submission::Receipt;
use nightdesk_triggers::mail::{MailConfig, Preview};
use serde::{Deserialize, Serialize};

use super::{Reply, Shared};
use crate::api_error::ApiError;
use crate::app::App;

/// Each costs a run's tokens, and a place on one page.
pub const MAX_TRIED_MAILS: usize = 200;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct TriedMail {
    pub from: String,
    pub subject: String,
    pub text: String,
    pub attachments: Vec<String>,
    pub via: Option<String>,
    pub is_unverified: bool,
    pub is_answerable: bool,
    pub run: Option<RunId>,
    /// Why it started no run.
    pub unwanted: Option<String>,
}

#[derive(Deserialize)]
pub struct Newest {
    last: usize,
}

pub async fn try_saved(app: Shared, Path(name): Path<String>, eml: Bytes) -> Reply<TriedMail> {
    let wiring = app.wiring();
    let preview = mail_trigger(&wiring.config, &name)?.preview(&name, &app.environment, &eml);
    Ok(Json(start(&app, &name, preview.await).await?))
}

pub async fn try_newest(
    app: Shared,
    Path(name): Path<String>,
    Query(newest): Query<Newest>,
) -> Reply<Vec<TriedMail>> {
    let wiring = app.wiring();
    let mailbox = mail_trigger(&wiring.config, &name)?.mailbox(&name, &app.environment)?;
    let mails = mailbox.newest(newest.last.min(MAX_TRIED_MAILS)).await;
    let (mut mails, mut tried) = (mails.map_err(anyhow::Error::from)?, Vec::new());
    loop {
        match mails.next().await {
            Ok(Some(preview)) => tried.push(start(&app, &name, preview).await?),
            Ok(None) => break mails.close().await,
            // The caller must still learn of the runs that have started.
            Err(fault) => {
                let unwanted = Some(format!(
                    "it and any later mail could not be fetched: {fault}"
                ));
                break tried.push(TriedMail {
                    unwanted,
                    ..TriedMail::default()
                });
            }
        }
    }
    Ok(Json(tried))
}

fn mail_trigger<'a>(config: &'a Config, name: &str) -> Result<&'a MailConfig, ApiError> {
    match config.triggers.get(name).map(|trigger| &trigger.kind) {
        Some(TriggerKind::Mail(mail)) => Ok(mail),
        Some(_) => Err(ApiError::usage(format!("`{name}` is not a mail trigger"))),
        None => Err(ApiError::unknown("trigger", name, config.triggers.keys())),
    }
}

async fn start(app: &App, trigger: &str, preview: Preview) -> Result<TriedMail, ApiError> {
    let mask = |text: &str| app.environment.secrets.mask(text).into_owned();
    let mut mail = TriedMail {
        from: preview.from,
        subject: mask(&preview.subject),
        ..TriedMail::default()
    };
    let submission = match preview.outcome {
        Ok(submission) => submission,
        Err(reason) => {
            return Ok(TriedMail {
                unwanted: Some(mask(&reason)),
                ..mail
            });
        }
    };
    let event = &submission.event;
    mail.text = mask(event.payload["text"].as_str().unwrap_or_default());
    mail.attachments = submission
        .attachments
        .iter()
        .map(|file| mask(&file.name))
        .collect();
    mail.via = event.payload["via"].as_str().map(str::to_owned);
    mail.is_unverified = event.is_unverified();
    mail.is_answerable = event.origin.as_ref().is_some_and(|it| it.is_answerable());
    match app
        .intake(trigger)
        .fire(submission, Mode::Dry, None)
        .await?
    {
        Receipt::Unwanted { reason } => mail.unwanted = Some(reason),
        Receipt::Stored { run } | Receipt::SeenBefore { run } => mail.run = run.parse().ok(),
    }
    Ok(mail)
}
