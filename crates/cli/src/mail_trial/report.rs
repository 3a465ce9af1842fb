//! What a dry run made of each mail, as data and as one page.

use std::collections::BTreeMap;

use anyhow::Result;
use minijinja::context;
use minijinja::value::Serde;
use nightdesk_control::admin::{RunDetail, TriedMail};
use nightdesk_core::run::{CallOutcome, Record};
use nightdesk_core::step::DRY_RESULT;
use nightdesk_core::store::Status;
use nightdesk_core::usage::Usage;
use serde::Serialize;

#[derive(Serialize)]
pub struct Report {
    pub trigger: String,
    /// Where the mails are from, in words.
    pub source: String,
    pub mails: Vec<Row>,
    /// What was not tried.
    pub notes: Vec<String>,
}

#[derive(Serialize)]
pub struct Row {
    /// Its file, or its place in the mbox.
    pub name: Option<String>,
    #[serde(flatten)]
    pub mail: TriedMail,
    pub result: Option<TaskResult>,
}

#[derive(Serialize)]
pub struct TaskResult {
    pub status: Status,
    reason: Option<String>,
    answer: Option<String>,
    calls: Vec<Call>,
    usage: Usage,
}

#[derive(Serialize)]
struct Call {
    tool: String,
    arguments: String,
    result: Option<String>,
    has_worked: bool,
    /// It was not made, because the run was dry.
    is_held_back: bool,
}

impl TaskResult {
    /// `runs` are a task's first run and all that it started. `last` is the one that ends it.
    pub fn of(runs: &[RunDetail], last: &RunDetail) -> Self {
        // A run's usage includes its children's.
        let top = runs.iter().filter(|detail| detail.run.parent.is_none());
        Self {
            status: last.run.status,
            reason: last.run.reason.clone(),
            answer: last.run.text.clone().filter(|text| !text.is_empty()),
            calls: runs.iter().flat_map(calls).collect(),
            usage: top.fold(Usage::default(), |sum, detail| sum + detail.run.usage),
        }
    }
}

fn calls(detail: &RunDetail) -> Vec<Call> {
    // A record names a call by its place in the latest batch, which begins at `batch`.
    let (mut calls, mut batch) = (Vec::<Call>::new(), 0);
    for entry in &detail.journal {
        let asked = match &entry.record {
            Record::Replied { turn, .. } => &turn.calls,
            Record::Stepped { calls, .. } => calls,
            Record::CallFinished(finished) => {
                if let Some(call) = calls.get_mut(batch + finished.call) {
                    call.has_worked = finished.outcome == CallOutcome::Worked;
                    call.is_held_back = finished.content.text == DRY_RESULT;
                    call.result = Some(finished.content.text.clone());
                }
                continue;
            }
            _ => continue,
        };
        batch = calls.len();
        calls.extend(asked.iter().map(|call| Call {
            tool: call.name.clone(),
            arguments: format!("{:#}", call.arguments),
            result: None,
            has_worked: false,
            is_held_back: false,
        }));
    }
    calls
}

impl Report {
    pub fn usage(&self) -> Usage {
        self.results()
            .fold(Usage::default(), |sum, result| sum + result.usage)
    }

    /// How many mails ended in each way.
    pub fn counts(&self) -> Vec<(String, usize)> {
        let mut counts = BTreeMap::new();
        for row in &self.mails {
            let status = row.result.as_ref().map(|result| result.status.to_string());
            *counts
                .entry(status.unwrap_or("without a run".to_owned()))
                .or_default() += 1;
        }
        counts.into_iter().collect()
    }

    pub fn results(&self) -> impl Iterator<Item = &TaskResult> {
        self.mails.iter().filter_map(|row| row.result.as_ref())
    }

    pub fn page(&self) -> Result<String> {
        let usage = self.usage();
        let values = context! {
            usage => Serde(usage),
            tokens => usage.tokens(),
            is_priced => usage.usd.0 > 0,
            counts => Serde(self.counts()),
            ..minijinja::Value::from(Serde(self))
        };
        Ok(nightdesk_dashboard::standalone_page(
            include_str!("page.html"),
            values,
        )?)
    }
}
