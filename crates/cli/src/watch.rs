//! Follows a run to its end, and says how it went.

use std::fmt::Write;
use std::time::Duration;

use anyhow::Result;
use nightdesk_control::admin::RunDetail;
use nightdesk_core::id::RunId;
use nightdesk_core::run::Record;
use nightdesk_core::store::{DeliveryState, Status};

use super::client::Client;
use super::print::{self, Printer};
use super::timeline::Timeline;
use super::{Failed, offline, outbox};
use tokio_util::sync::CancellationToken;

const POLL: Duration = Duration::from_millis(100);

/// How many polls a watcher gives an ended run's deliveries for their first attempt.
const DELIVERY_POLLS: u32 = 100;

pub fn outcome(detail: &RunDetail) -> String {
    let run = &detail.run;
    let mut text = format!("\nStatus: {}", run.status);
    if let Some(reason) = &run.reason {
        let _ = write!(text, " ({})", print::inline(reason));
    }
    if let Some(by) = &detail.dismissed_by {
        let _ = write!(text, ", dismissed by {}", print::inline(by));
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
    let mut told_wait = None;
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
        // Nothing in the journal says why a run has not begun.
        let is_held = detail.run.status == Status::Waiting && timeline.seen == 1;
        if let Some(reason) = detail.run.reason.as_ref().filter(|_| is_held)
            && told_wait.replace(reason.clone()).as_ref() != Some(reason)
        {
            out.progress(&format!("Waiting: {}", print::inline(reason)));
        }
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

/// Like [`watch`], and works on the run here if no daemon does.
pub async fn work_and_watch(client: &Client, out: Printer, id: RunId) -> Result<RunDetail> {
    out.progress(&format!("Run {id}"));
    let over = CancellationToken::new();
    let work = async {
        match client.app() {
            Some(app) => offline::work(app, id).await.inspect(|()| over.cancel()),
            None => Ok(()),
        }
    };
    let ((), detail) = tokio::try_join!(work, watch(client, out, id, || over.is_cancelled()))?;
    Ok(detail)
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
