//! `search_runs`: how the runs of some triggers ended.

use std::cmp::Reverse;
use std::sync::Arc;

use async_trait::async_trait;
use nightdesk_core::model::ToolSpec;
use nightdesk_core::ranking::Ranking;
use nightdesk_core::run::{Audience, Owner};
use nightdesk_core::store::{RunFilter, RunRow, Status, StoreError};
use nightdesk_core::text::{cut_middle, excerpt};
use nightdesk_core::tool::{Output, Reach, SideEffect, ToolError, ToolPolicy, spec_for};
use nightdesk_host::store::Store;
use nightdesk_host::tool::{Call, Tool};
use schemars::JsonSchema;
use serde::Deserialize;

use super::author;

pub const TOOL: &str = "search_runs";
/// So many of the newest runs that the caller may see are searched.
const DEPTH: usize = 500;
const MAX_SHOWN: usize = 15;
const MAX_RESULT_CHARS: usize = 500;
const MAX_SEARCHED_BYTES: usize = 8000;

pub struct SearchRuns {
    spec: ToolSpec,
    store: Arc<dyn Store>,
    triggers: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Query {
    /// Words to look for in titles, reasons and results. Without it, the newest runs are shown.
    query: Option<String>,
    /// Only runs that failed.
    #[serde(default)]
    failed: bool,
}

struct PastRun {
    row: RunRow,
    result: String,
    untrusted: bool,
    is_private: bool,
}

impl SearchRuns {
    pub fn new(store: Arc<dyn Store>, triggers: Vec<String>) -> Self {
        let description = format!(
            "Search the ended runs of these triggers: {}.",
            triggers.join(", ")
        );
        Self {
            spec: spec_for::<Query>(TOOL, &description),
            store,
            triggers,
        }
    }

    /// Newest first, and whether there are older ones.
    async fn ended(
        &self,
        status: Option<Status>,
        audience: &Audience,
    ) -> Result<(Vec<PastRun>, bool), StoreError> {
        let (mut rows, mut has_older) = (Vec::new(), false);
        for trigger in &self.triggers {
            let (own, is_cut) = self.rows(trigger, status, audience).await?;
            rows.extend(own);
            has_older |= is_cut;
        }
        has_older |= rows.len() > DEPTH;
        rows.sort_by_key(|row| Reverse(row.id));
        let mut runs = Vec::new();
        for mut row in rows.into_iter().take(DEPTH) {
            let Some(ending) = author::ending(&*self.store, &row).await? else {
                continue;
            };
            row.title = ending.screened_title.unwrap_or(row.title);
            let owner = ending.owner.unwrap_or_default();
            if !ending.was_test && audience.may_review(&owner) {
                runs.push(PastRun {
                    row,
                    result: cut_middle(&ending.text, MAX_SEARCHED_BYTES).into_owned(),
                    untrusted: ending.untrusted,
                    is_private: audience.is_private(&owner),
                });
            }
        }
        Ok((runs, has_older))
    }

    /// Other senders' runs are passed over, so that a busy trigger does not hide this one's.
    async fn rows(
        &self,
        trigger: &str,
        status: Option<Status>,
        audience: &Audience,
    ) -> Result<(Vec<RunRow>, bool), StoreError> {
        let mut filter = RunFilter {
            status,
            trigger: Some(trigger.to_owned()),
            limit: DEPTH + 1,
            ..RunFilter::default()
        };
        let may_be_seen = |row: &RunRow| {
            let sender = row.keywords.as_ref().and_then(|it| it.sender.as_ref());
            row.status.has_ended()
                && (audience.owner == Owner::default()
                    || sender.is_none_or(|it| Some(it) == audience.owner.sender.as_ref()))
        };
        let mut rows = Vec::new();
        for _ in 0..RunFilter::MOST / DEPTH {
            let page = self.store.runs(&filter).await?;
            let is_last = page.len() < filter.limit;
            filter.before = page.last().map(|row| row.id);
            rows.extend(page.into_iter().filter(may_be_seen));
            if is_last || rows.len() > DEPTH {
                return Ok((rows, !is_last));
            }
        }
        Ok((rows, true))
    }
}

impl PastRun {
    fn reason(&self) -> &str {
        self.row.reason.as_deref().unwrap_or_default()
    }

    fn describe(&self) -> String {
        let RunRow {
            id,
            trigger,
            status,
            title,
            created,
            usage,
            ..
        } = &self.row;
        format!(
            "{id} {} {trigger}: {}\n  {status} after {} tokens: {}\n  result: {}",
            created.strftime("%F %RZ"),
            excerpt(title, 200),
            usage.tokens(),
            excerpt(self.reason(), 300),
            excerpt(&self.result, MAX_RESULT_CHARS),
        )
    }
}

#[async_trait]
impl Tool for SearchRuns {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn policy(&self) -> ToolPolicy {
        ToolPolicy::new(SideEffect::Read, Reach::Outside)
    }

    async fn call(&self, call: Call<'_>) -> Result<Output, ToolError> {
        let Query { query, failed } = call.parse()?;
        let (runs, has_older) = self
            .ended(failed.then_some(Status::Failed), &call.run.audience)
            .await
            .map_err(|error| {
                ToolError::failed(format!("The runs cannot be read: {error}. Try again."))
            })?;
        let order = match query.filter(|query| !query.trim().is_empty()) {
            Some(query) => {
                let text =
                    |run: &PastRun| format!("{} {} {}", run.row.title, run.reason(), run.result);
                Ranking::of(&runs.iter().map(text).collect::<Vec<_>>()).search(&query)
            }
            None => (0..runs.len()).collect(),
        };
        let mut output = Output::trusted(format!(
            "{} of the newest {} runs match.",
            order.len(),
            runs.len()
        ));
        if has_older {
            output.text += " Older runs were not searched.";
        }
        if let Some(rest @ 1..) = order.len().checked_sub(MAX_SHOWN) {
            output.text +=
                &format!(" Only the first {MAX_SHOWN} are shown, and {rest} are left out.");
        }
        for run in order.into_iter().take(MAX_SHOWN).map(|index| &runs[index]) {
            output.text += &format!("\n\n{}", run.describe());
            output.untrusted |= run.untrusted;
            output.is_private |= run.is_private;
        }
        Ok(output)
    }
}
