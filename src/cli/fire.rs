//! `run TRIGGER`

use anyhow::{Context, Result};
use axum::http::Method;
use nightdesk_core::id::RunId;
use tokio_util::sync::CancellationToken;

use super::args::RunOptions;
use super::client::{Client, segment};
use super::{Invocation, offline, watch};
use crate::admin::Fired;
use crate::api_error::ApiError;
use crate::app::Need;

pub async fn run(cli: &Invocation, options: RunOptions) -> Result<()> {
    let (config, name) = (cli.config()?, &options.trigger);
    let trigger = config
        .triggers
        .get(name)
        .ok_or_else(|| ApiError::unknown("trigger", name, config.triggers.keys()))?;
    let agent = trigger.agent().to_owned();
    let read = |file| {
        std::fs::read(file).with_context(|| {
            ApiError::usage(format!("cannot read {}", std::path::Path::display(file)))
        })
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

/// Shows each run to its end, and works on it here if no daemon does.
pub async fn follow(cli: &Invocation, client: &Client, runs: Vec<RunId>) -> Result<()> {
    let mut details = Vec::new();
    for id in runs {
        cli.out.progress(&format!("Run {id}"));
        let over = CancellationToken::new();
        let work = async {
            match client.app() {
                Some(app) => offline::work(app, id).await.inspect(|()| over.cancel()),
                None => Ok(()),
            }
        };
        let ((), detail) = tokio::try_join!(
            work,
            watch::watch(client, cli.out, id, || over.is_cancelled())
        )?;
        if !detail.run.status.has_ended() {
            cli.out
                .progress("The run is stored, and `nightdesk serve` will take it further.");
        }
        details.push(detail);
    }
    if let Some(app) = client.app() {
        app.store.close().await;
    }
    watch::conclude(cli.out, &details)
}
