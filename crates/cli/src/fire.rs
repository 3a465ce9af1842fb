//! `run TRIGGER`

use std::path::Path;

use anyhow::{Context, Result, bail};
use axum::http::Method;
use nightdesk_config::TriggerKind;
use nightdesk_control::admin::Fired;
use nightdesk_control::api_error::ApiError;
use nightdesk_control::app::Need;
use nightdesk_core::id::RunId;
use nightdesk_triggers::mail::saved::Collection;

use super::args::RunOptions;
use super::client::{Client, segment};
use super::mail_trial::{self, Mails};
use super::{Invocation, watch};

pub async fn run(cli: &Invocation, options: RunOptions) -> Result<()> {
    let (config, name) = (cli.config()?, &options.trigger);
    let trigger = config
        .triggers
        .get(name)
        .ok_or_else(|| ApiError::unknown("trigger", name, config.triggers.keys()))?;
    let agent = trigger.agent().to_owned();
    if let Some(mails) = many_mails(&trigger.kind, &options)? {
        let client = Client::open(config, Need::Agent(&agent), cli.secrets.clone()).await?;
        let page = options
            .report
            .as_deref()
            .unwrap_or(Path::new("dry-run.html"));
        let tried = mail_trial::run(&client, cli.out, name, mails, page).await;
        client.close().await;
        return tried;
    }
    let read = |file| {
        std::fs::read(file)
            .with_context(|| ApiError::usage(format!("cannot read {}", Path::display(file))))
    };
    let body = options
        .event
        .as_deref()
        .map(read)
        .transpose()?
        .unwrap_or_default();

    let need = if options.fire.dry_run {
        Need::Agent(&agent)
    } else {
        Need::Trigger(name)
    };
    let client = Client::open(config, need, cli.secrets.clone()).await?;
    let path = format!("triggers/{}/fire", segment(name));
    let fired: Fired = client
        .call(Method::POST, &path, &options.fire, body.into())
        .await?;
    if fired.runs.is_empty() {
        let reason = fired
            .unwanted
            .first()
            .map_or("there was nothing to work on", String::as_str);
        cli.out
            .either(&fired, || format!("No run started: {reason}."));
        return Ok(());
    }
    for reason in &fired.unwanted {
        cli.out
            .progress(&format!("No run for a part of it: {reason}."));
    }
    follow(cli, &client, fired.runs).await
}

/// `None` for a single event, which gets no page.
fn many_mails<'a>(kind: &TriggerKind, options: &'a RunOptions) -> Result<Option<Mails<'a>>> {
    let last = options.last.map(usize::from);
    let mails = match (kind, options.event.as_deref()) {
        (TriggerKind::Mail(_), None) => last.map(Mails::Newest),
        (TriggerKind::Mail(_), Some(path)) => Collection::open(path)
            .with_context(|| ApiError::usage(format!("cannot read {}", path.display())))?
            .map(|collection| Mails::Saved {
                path,
                collection,
                last,
            }),
        _ => None,
    };
    match mails {
        None if last.is_some() || options.report.is_some() => bail!(ApiError::usage(
            "`--last` and `--report` are for a mail trigger's mailbox, a folder or an mbox"
        )),
        Some(_) if !options.fire.dry_run => bail!(ApiError::usage(
            "a folder or an mbox can only be tried with `--dry-run`"
        )),
        mails => Ok(mails),
    }
}

/// Shows each run to its end.
pub async fn follow(cli: &Invocation, client: &Client, runs: Vec<RunId>) -> Result<()> {
    let mut details = Vec::new();
    for id in runs {
        let detail = watch::work_and_watch(client, cli.out, id).await?;
        if !detail.run.status.has_ended() {
            cli.out
                .progress("The run is stored, and `nightdesk serve` will take it further.");
        }
        details.push(detail);
    }
    client.close().await;
    watch::conclude(cli.out, &details)
}
