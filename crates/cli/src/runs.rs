//! `runs`

use std::fmt::Write;

use anyhow::Result;
use bytes::Bytes;
use nightdesk_control::admin::{RunDetail, Words};
use nightdesk_core::outbox::RunView;
use nightdesk_core::store::Status;
use nightdesk_core::text::excerpt;
use reqwest::Method;

use super::args::{OneRun, RunsCommand};
use super::timeline::Timeline;
use super::watch::{conclude, outcome, watch};
use super::{Invocation, export, print, replay};

pub async fn run(cli: &Invocation, command: RunsCommand) -> Result<()> {
    let client = cli.client().await?;
    let (run, news): (RunView, _) = match command {
        RunsCommand::List(query) => {
            let runs: Vec<RunView> = client.get("runs", &query).await?;
            let if_empty = match query.search.or(query.sender) {
                Some(_) => "No run matches.",
                None => "No runs.",
            };
            cli.out.either(&runs, || list(&runs, if_empty));
            return Ok(());
        }
        RunsCommand::Show(OneRun { id }) => {
            let detail: RunDetail = client.get(&format!("runs/{id}"), &()).await?;
            cli.out.either(&detail, || show(&detail));
            return Ok(());
        }
        RunsCommand::Watch(OneRun { id }) => {
            let is_alone = client.app().is_some_and(|app| !app.store.is_shared());
            return conclude(cli.out, &[watch(&client, cli.out, id, || is_alone).await?]);
        }
        RunsCommand::Replay(OneRun { id }) => return replay::replay(cli, &client, id).await,
        RunsCommand::Fork { id, order } => return replay::fork(cli, client, id, &order).await,
        RunsCommand::Dismiss(OneRun { id }) => {
            let run: RunView = client.post(&format!("runs/{id}/dismiss"), &()).await?;
            cli.out.either(&run, || format!("Run {id} is dismissed."));
            return Ok(());
        }
        RunsCommand::Export(options) => return export::run(cli, &client, options).await,
        RunsCommand::Steer { id, text } => (
            client
                .post(&format!("runs/{id}/steer"), &Words { text })
                .await?,
            "will get it at its next checkpoint",
        ),
        RunsCommand::Cancel(OneRun { id }) => (
            client.post(&format!("runs/{id}/cancel"), &()).await?,
            "is being cancelled",
        ),
        RunsCommand::Retry { id, options } => (
            client
                .call(
                    Method::POST,
                    &format!("runs/{id}/retry"),
                    &options,
                    Bytes::new(),
                )
                .await?,
            "is queued again",
        ),
    };
    cli.out.either(&run, || match run.status.has_ended() {
        true => format!("Run {} is {}.", run.id, run.status),
        false => format!("Run {} {news}.", run.id),
    });
    Ok(())
}

fn list(runs: &[RunView], if_empty: &str) -> String {
    let row = |run: &RunView| {
        let about = run
            .reason
            .as_ref()
            .filter(|_| run.status != Status::Done)
            .unwrap_or(&run.title);
        let (id, tokens) = (run.id.to_string(), run.usage.tokens().to_string());
        [
            id,
            print::time(run.created),
            run.trigger.clone(),
            format!(
                "{}{}",
                run.status,
                if run.dry_run { " (dry run)" } else { "" }
            ),
            tokens,
            format!(
                "{}{}",
                if run.usage.is_estimate { "~" } else { "" },
                run.usage.usd
            ),
            excerpt(about, 70),
        ]
    };
    print::table(
        [
            "ID", "CREATED", "TRIGGER", "STATUS", "TOKENS", "COST", "ABOUT",
        ],
        runs.iter().map(row),
        if_empty,
    )
}

fn show(detail: &RunDetail) -> String {
    let run = &detail.run;
    let mut text = format!(
        "{} {} of {} ({}), {}\n{}\n\n",
        if run.dry_run { "Dry run" } else { "Run" },
        run.id,
        run.trigger,
        run.agent,
        print::time(run.created),
        run.title
    );
    let mut timeline = Timeline::default();
    for line in detail
        .journal
        .iter()
        .filter_map(|entry| timeline.line(entry))
    {
        let _ = writeln!(text, "{line}");
    }
    text + &outcome(detail)
}
