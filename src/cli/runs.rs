//! `runs`

use std::fmt::Write;
use std::time::Duration;

use anyhow::Result;
use nightdesk_core::id::RunId;
use nightdesk_core::run::Record;
use nightdesk_core::store::{DeliveryState, RunFilter, Status};
use nightdesk_core::text::excerpt;

use super::args::{OneRun, RunsCommand};
use super::client::Client;
use super::print::{self, Printer};
use super::timeline::Timeline;
use super::{Failed, Invocation, outbox, replay};
use crate::admin::{RunDetail, Words};
use crate::outbox::RunView;

const POLL: Duration = Duration::from_millis(100);
/// How many polls a watcher gives an ended run's deliveries for their first attempt.
const DELIVERY_POLLS: u32 = 100;

pub async fn run(cli: &Invocation, command: RunsCommand) -> Result<()> {
    let client = cli.client().await?;
    let (run, news): (RunView, _) = match command {
        RunsCommand::List(query) => {
            let runs: Vec<RunView> = client.get("runs", &query).await?;
            let if_empty = match query.search {
                Some(_) => format!(
                    "None of the newest {} runs matches.",
                    RunFilter::SEARCH_DEPTH
                ),
                None => "No runs.".to_owned(),
            };
            cli.out.either(&runs, || list(&runs, &if_empty));
            return Ok(());
        }
        RunsCommand::Show(OneRun { id }) => {
            let detail: RunDetail = client.get(&format!("runs/{id}"), &()).await?;
            cli.out.either(&detail, || show(&detail));
            return Ok(());
        }
        RunsCommand::Watch(OneRun { id }) => {
            let is_alone = client.desk().is_some_and(|desk| !desk.store.is_shared());
            return conclude(cli.out, &[watch(&client, cli.out, id, || is_alone).await?]);
        }
        RunsCommand::Replay(OneRun { id }) => return replay::replay(cli, &client, id).await,
        RunsCommand::Fork { id, order } => return replay::fork(cli, client, id, &order).await,
        RunsCommand::Export { id, to } => return replay::export(cli, &client, id, to).await,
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
        RunsCommand::Retry(OneRun { id }) => (
            client.post(&format!("runs/{id}/retry"), &()).await?,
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
            run.status.to_string(),
            tokens,
            run.usage.usd.to_string(),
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
        "Run {} of {} ({}), {}\n{}\n\n",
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

fn outcome(detail: &RunDetail) -> String {
    let run = &detail.run;
    let mut text = format!("\nStatus: {}", run.status);
    if let Some(reason) = &run.reason {
        let _ = write!(text, " ({})", print::inline(reason));
    }
    let _ = writeln!(text, "\nUsage:  {}", print::usage(run.usage));
    if let Some(answer) = run.text.as_ref().filter(|answer| !answer.is_empty()) {
        let _ = writeln!(text, "\n{}", print::quoted(answer));
    }
    if let Some(Record::Ended(ending)) = detail.journal.last().map(|entry| &entry.record)
        && let Some(diff) = ending.diff.as_ref().filter(|diff| !diff.is_empty())
    {
        let _ = writeln!(text, "\nIts edits:\n{diff}");
    }
    if !detail.deliveries.is_empty() {
        let _ = writeln!(text, "\n{}", outbox::table(&detail.deliveries));
    }
    text
}

/// Prints each step until the run and its continuations have ended, or `is_over` says that nothing
/// more will happen.
pub async fn watch(
    client: &Client,
    out: Printer,
    mut id: RunId,
    is_over: impl Fn() -> bool,
) -> Result<RunDetail> {
    let (mut timeline, mut polls) = (Timeline::default(), 0);
    loop {
        let is_last = is_over();
        let detail: RunDetail = client
            .get(&format!("runs/{id}"), &[("from", timeline.seen)])
            .await?;
        detail
            .journal
            .iter()
            .filter_map(|entry| timeline.line(entry))
            .for_each(|line| out.progress(&line));
        let is_sending = detail
            .deliveries
            .iter()
            .any(|delivery| delivery.state == DeliveryState::Pending && delivery.attempts == 0);
        polls += u32::from(detail.run.status.has_ended());
        match detail.run.continued_in {
            Some(next) => (id, timeline, polls) = (next, Timeline::default(), 0),
            None if is_last || (polls > 0 && !is_sending) || polls > DELIVERY_POLLS => {
                return client.get(&format!("runs/{id}"), &()).await;
            }
            None => tokio::time::sleep(POLL).await,
        }
    }
}

/// Fails unless every run is done or skipped.
pub fn conclude(out: Printer, runs: &[RunDetail]) -> Result<()> {
    match runs {
        [only] => out.either(only, || outcome(only)),
        _ => out.either(&runs, || runs.iter().map(outcome).collect()),
    }
    let went_well = runs
        .iter()
        .all(|detail| matches!(detail.run.status, Status::Done | Status::Skipped));
    Ok(went_well.then_some(()).ok_or(Failed)?)
}
