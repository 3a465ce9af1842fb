//! A run as receivers, templates and the API see it.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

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
        match last
            .and_then(|json| json.parse::<Entry>().ok())
            .map(|entry| entry.record)
        {
            Some(Record::Ended(ending)) => Self::of(row, Some(&ending)),
            _ => Self::of(row, None),
        }
    }

    pub fn fields(&self) -> Map<String, Value> {
        match serde_json::to_value(self) {
            Ok(Value::Object(fields)) => fields,
            _ => Map::new(),
        }
    }
}
