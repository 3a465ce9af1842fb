//! `search_runs`: how the runs of some triggers ended.

use std::cmp::Reverse;
use std::sync::Arc;

use async_trait::async_trait;
use nightdesk_core::model::ToolSpec;
use nightdesk_core::ranking::Ranking;
use nightdesk_core::run::Audience;
use nightdesk_core::store::{RunFilter, RunRow, Status, StoreError};
use nightdesk_core::text::{cut_middle, excerpt};
use nightdesk_core::tool::{Output, Reach, SideEffect, ToolError, ToolPolicy, spec_for};
use nightdesk_host::store::Store;
use nightdesk_host::tool::{Call, Tool};
use schemars::JsonSchema;
use serde::Deserialize;

use super::author;

pub const TOOL: &str = "search_runs";
/// So many of the newest runs are looked at.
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

    /// Newest first.
    async fn ended(
        &self,
        status: Option<Status>,
        audience: &Audience,
    ) -> Result<Vec<PastRun>, StoreError> {
        let mut rows = Vec::new();
        for trigger in &self.triggers {
            let filter = RunFilter {
                status,
                trigger: Some(trigger.clone()),
                limit: DEPTH,
                ..RunFilter::default()
            };
            rows.extend(self.store.runs(&filter).await?);
        }
        rows.retain(|row| row.status.has_ended());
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
        Ok(runs)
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
        let runs = self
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
        for run in order.into_iter().take(MAX_SHOWN).map(|index| &runs[index]) {
            output.text += &format!("\n\n{}", run.describe());
            output.untrusted |= run.untrusted;
            output.is_private |= run.is_private;
        }
        Ok(output)
    }
}
