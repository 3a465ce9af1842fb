//! A run as receivers, templates and the API see it.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::facts::{Decided, Facts, Query};
use crate::id::RunId;
use crate::run::{Ending, Entry, Record};
use crate::store::{Json, RunRow, Status};
use crate::usage::Usage;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunView {
    pub id: RunId,
    pub trigger: String,
    pub agent: String,
    pub title: String,
    /// Its calls that change something are stubbed, and it delivers nothing.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub dry_run: bool,
    pub status: Status,
    /// Why it waits, or why it ended.
    pub reason: Option<String>,
    /// Its answer, once it has ended.
    pub text: Option<String>,
    /// The answer as JSON, for an agent with an `output` schema.
    pub output: Option<Value>,
    pub usage: Usage,
    pub parent: Option<RunId>,
    pub continued_in: Option<RunId>,
    #[schemars(with = "String")]
    pub created: Timestamp,
    #[schemars(with = "Option<String>")]
    pub ended: Option<Timestamp>,
}

impl RunView {
    /// What a template about a result may name.
    pub const VARIABLES: &[&str] = &[
        "event",
        "run.id",
        "run.trigger",
        "run.agent",
        "run.title",
        "run.status",
        "run.reason",
        "run.text",
        "run.output",
        "run.usage",
        "run.created",
        "run.ended",
    ];

    pub fn of(row: &RunRow, ending: Option<&Ending>) -> Self {
        Self {
            id: row.id,
            trigger: row.trigger.clone(),
            agent: row.agent.clone(),
            title: row.title.clone(),
            dry_run: row.is_dry,
            status: row.status,
            reason: row.reason.clone(),
            text: ending.map(|ending| ending.text.clone()),
            output: ending.and_then(|ending| ending.output.clone()),
            usage: row.usage,
            parent: row.parent,
            continued_in: ending.and_then(|ending| ending.continued_in),
            created: row.created,
            ended: row.ended,
        }
    }

    /// As it will be once the ending is committed.
    pub fn at_end(row: &RunRow, usage: Usage, ending: &Ending, now: Timestamp) -> Self {
        Self {
            status: ending.outcome.into(),
            reason: Some(ending.reason.clone()),
            usage,
            ended: Some(now),
            ..Self::of(row, Some(ending))
        }
    }

    /// `last` is the last record of its journal.
    pub fn with_last(row: &RunRow, last: Option<&Json>) -> Self {
        Self::of(row, ending_in(last).as_ref())
    }

    /// The same, and its usage includes that of children that outlived it.
    pub fn with_children(row: &RunRow, last: Option<&Json>, facts: &Facts) -> Decided<Self> {
        let ending = ending_in(last);
        let mut view = Self::of(row, ending.as_ref());
        if ending.is_some_and(|it| it.has_unreported_spend) {
            view.usage = usage_with_children(row, facts)?;
        }
        Ok(view)
    }

    pub fn fields(&self) -> Map<String, Value> {
        match serde_json::to_value(self) {
            Ok(Value::Object(fields)) => fields,
            _ => Map::new(),
        }
    }
}

fn ending_in(record: Option<&Json>) -> Option<Ending> {
    match record?.parse::<Entry>().ok()?.record {
        Record::Ended(ending) => Some(ending),
        _ => None,
    }
}

/// A row counts only the children that have reported, which one that outlived its parent never does.
fn usage_with_children(row: &RunRow, facts: &Facts) -> Decided<Usage> {
    let children = facts.rows(Query::Children(row.id))?;
    if children.is_empty() {
        return Ok(row.usage);
    }
    let mut sum = Usage::default();
    for json in facts.journal(row.id)? {
        if let Ok(
            Record::Replied { usage, .. }
            | Record::ModelFailed { usage, .. }
            | Record::Spent { usage },
        ) = json.parse().map(|entry: Entry| entry.record)
        {
            sum += usage;
        }
    }
    for child in children {
        sum += usage_with_children(child, facts)?;
    }
    // A child that did report may have been pruned since.
    Ok(std::cmp::max_by_key(row.usage, sum, Usage::tokens))
}
