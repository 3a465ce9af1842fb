//! `run TRIGGER --dry-run` for many mails: a folder, an mbox, or the mailbox's newest.

mod report;

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result, bail};
use axum::http::Method;
use bytes::Bytes;
use nightdesk_control::admin::{MAX_TRIED_MAILS, RunDetail, TriedMail};
use nightdesk_control::api_error::ApiError;
use nightdesk_core::id::RunId;
use nightdesk_core::store::Status;
use nightdesk_core::text::excerpt;
use nightdesk_triggers::mail::saved::Collection;
use serde_json::Value;

use super::client::{Client, segment};
use super::print::{self, Printer};
use super::{Failed, watch};
use report::{Report, Row, TaskResult};

pub enum Mails<'a> {
    /// The mailbox's newest, and how many.
    Newest(usize),
    Saved {
        path: &'a Path,
        collection: Collection,
        last: Option<usize>,
    },
}

pub async fn run(
    client: &Client,
    out: Printer,
    trigger: &str,
    mails: Mails<'_>,
    page: &Path,
) -> Result<()> {
    if let Mails::Saved {
        collection, last, ..
    } = &mails
        && let count = collection.mails.len().min(last.unwrap_or(usize::MAX))
        && count > MAX_TRIED_MAILS
    {
        bail!(ApiError::usage(format!(
            "{count} mails are more than one dry run takes; add `--last {MAX_TRIED_MAILS}`, or less"
        )));
    }
    // Opened first, so that a bad path costs no tokens. It will hold people's mail.
    let file = OpenOptions::new()
        .create(true)
        .append(true)
        .mode(0o600)
        .open(page);
    let mut file =
        file.with_context(|| ApiError::usage(format!("cannot write {}", page.display())))?;
    let mut trial = Trial {
        client,
        out,
        route: format!("triggers/{}", segment(trigger)),
        is_stopped: false,
        report: Report {
            trigger: trigger.to_owned(),
            source: String::new(),
            mails: Vec::new(),
            notes: Vec::new(),
        },
    };
    match mails {
        Mails::Newest(count) => trial.try_newest(count).await?,
        Mails::Saved {
            path,
            collection,
            last,
        } => trial.try_saved(path, collection, last).await,
    }
    let report = trial.report;
    file.set_len(0)?;
    file.write_all(report.page()?.as_bytes())?;
    out.either(&report, || summary(&report, page));
    let went_well = report
        .results()
        .all(|result| matches!(result.status, Status::Done | Status::Skipped));
    Ok((went_well && !trial.is_stopped)
        .then_some(())
        .ok_or(Failed)?)
}

struct Trial<'a> {
    client: &'a Client,
    out: Printer,
    route: String,
    /// A run did not end, as after Ctrl-C, so no further one is tried.
    is_stopped: bool,
    report: Report,
}

impl Trial<'_> {
    async fn try_newest(&mut self, count: usize) -> Result<()> {
        let path = format!("{}/try-newest", self.route);
        let mails: Vec<TriedMail> = self
            .client
            .call(Method::POST, &path, &[("last", count)], Bytes::new())
            .await?;
        self.report.source = "the mailbox".to_owned();
        for mail in mails {
            self.add(None, mail).await?;
        }
        Ok(())
    }

    async fn try_saved(&mut self, path: &Path, collection: Collection, last: Option<usize>) {
        let Collection { mails, left_out } = collection;
        self.report.source = format!("\"{}\"", path.display());
        if !left_out.is_empty() {
            let names = excerpt(&left_out.join(", "), 300);
            self.report
                .notes
                .push(format!("Left out, as they are not .eml files: {names}"));
        }
        let route = format!("{}/try", self.route);
        for saved in &mails[mails.len().saturating_sub(last.unwrap_or(usize::MAX))..] {
            if self.is_stopped {
                self.report
                    .notes
                    .push(format!("The dry run stopped before {}.", saved.name));
                break;
            }
            let tried = async {
                let mail = self
                    .client
                    .call(Method::POST, &route, &(), saved.read()?)
                    .await?;
                self.add(Some(saved.name.clone()), mail).await
            };
            if let Err(error) = tried.await {
                self.report
                    .notes
                    .push(format!("{} was not tried: {error:#}", saved.name));
            }
        }
    }

    async fn add(&mut self, name: Option<String>, mail: TriedMail) -> Result<()> {
        let (from, subject) = (excerpt(&mail.from, 100), excerpt(&mail.subject, 60));
        self.out.progress(&print::inline(&format!(
            "Mail from <{from}>, \"{subject}\""
        )));
        let result = match (mail.run, &mail.unwanted) {
            (Some(run), _) => Some(self.finish(run).await?),
            (None, reason) => {
                self.out.progress(&print::inline(&format!(
                    "No run: {}.",
                    reason.as_deref().unwrap_or_default()
                )));
                None
            }
        };
        self.report.mails.push(Row { name, mail, result });
        Ok(())
    }

    /// Leaves no run behind that a daemon would later spend tokens on.
    async fn finish(&mut self, first: RunId) -> Result<TaskResult> {
        let last = match self.is_stopped {
            true => self.detail(first).await?,
            false => watch::work_and_watch(self.client, self.out, first).await?,
        };
        if !last.run.status.has_ended() {
            self.is_stopped = true;
            self.client
                .post::<Value>(&format!("runs/{}/cancel", last.run.id), &())
                .await?;
        }
        let (mut runs, mut unread) = (Vec::new(), vec![first]);
        while let Some(id) = unread.pop() {
            let detail = self.detail(id).await?;
            unread.extend(
                detail
                    .run
                    .continued_in
                    .filter(|_| detail.run.parent.is_none()),
            );
            unread.extend(detail.children.iter().map(|child| child.id));
            runs.push(detail);
        }
        Ok(TaskResult::of(&runs, &last))
    }

    async fn detail(&self, id: RunId) -> Result<RunDetail> {
        self.client.get(&format!("runs/{id}"), &()).await
    }
}

fn summary(report: &Report, page: &Path) -> String {
    let counts = report
        .counts()
        .into_iter()
        .map(|(status, count)| format!("{count} {status}"));
    let notes: String = report
        .notes
        .iter()
        .map(|note| format!("{}\n", print::inline(note)))
        .collect();
    let counts = if report.mails.is_empty() {
        "none".to_owned()
    } else {
        counts.collect::<Vec<_>>().join(", ")
    };
    format!(
        "{notes}Mails: {counts}\nUsage: {}\nPage:  {}",
        print::usage(report.usage()),
        page.display()
    )
}
