//! `search_knowledge`: passages from the operator's files, ranked by words and perhaps by meaning.

mod index;
mod passage;
mod vectors;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use async_trait::async_trait;
use nightdesk_core::model::ToolSpec;
use nightdesk_core::tool::{Output, Reach, SideEffect, ToolError, ToolPolicy, spec_for};
use nightdesk_host::environment::Environment;
use nightdesk_host::task;
use nightdesk_host::tool::{Budget, Call, Tool};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::Mutex;

use index::{Folders, Index};

pub use index::is_hidden;
pub use vectors::Vectors;

pub const TOOL: &str = "search_knowledge";
const SHOWN: usize = 5;
/// How many places of each ranking count when two are fused.
const FUSED: usize = 50;

pub struct Knowledge {
    spec: ToolSpec,
    folders: Arc<Folders>,
    /// Built on first use.
    index: Arc<Mutex<Option<Arc<Index>>>>,
    vectors: Option<Vectors>,
}

#[derive(Deserialize, JsonSchema)]
struct Query {
    /// A question, or the words that a passage would use.
    query: String,
}

impl Knowledge {
    pub fn new(
        environment: &Environment,
        roots: Vec<PathBuf>,
        private: Vec<PathBuf>,
        vectors: Option<Vectors>,
    ) -> Self {
        let description = "Search your reference documents. Gives the best passages, each with its file and its page or lines.";
        Self {
            spec: spec_for::<Query>(TOOL, description),
            folders: Arc::new(Folders {
                base: environment.dir.clone(),
                roots,
                private,
                secrets: environment.secrets.clone(),
            }),
            index: Arc::default(),
            vectors,
        }
    }

    /// The best passages, if any match.
    pub async fn search(
        &self,
        query: &str,
        limit: usize,
        budget: &dyn Budget,
    ) -> Result<Option<String>> {
        let index = self.current().await?;
        let (searched, words) = (index.clone(), query.to_owned());
        let mut order = task::spawn_blocking(move || searched.ranking.search(&words)).await?;
        if let Some(vectors) = &self.vectors {
            match vectors.rank(&index.passages, query, budget).await {
                Ok(by_meaning) => order = fuse([order, by_meaning]),
                Err(error) => tracing::warn!("knowledge is ranked by words alone: {error:#}"),
            }
        }
        let shown: Vec<_> = order
            .iter()
            .take(limit)
            .map(|at| index.passages[*at].to_string())
            .collect();
        Ok((!shown.is_empty()).then(|| shown.join("\n\n")))
    }

    pub async fn probe(&self) -> Result<()> {
        let index = self.current().await?;
        ensure!(
            index.left_out.is_empty(),
            "left out of `knowledge`: {}",
            index.left_out.join("; ")
        );
        ensure!(!index.passages.is_empty(), "`knowledge` holds no text");
        match &self.vectors {
            Some(vectors) => vectors.probe().await,
            None => Ok(()),
        }
    }

    /// Built anew if a file has changed. A long build is kept even if its caller has given up.
    async fn current(&self) -> Result<Arc<Index>> {
        let (mut slot, folders) = (self.index.clone().lock_owned().await, self.folders.clone());
        let refresh = move || {
            let index = folders.refresh(slot.take());
            slot.insert(index).clone()
        };
        Ok(task::spawn_blocking(refresh).await?)
    }
}

/// Reciprocal rank fusion, which needs no common scale for the two scores.
fn fuse(rankings: [Vec<usize>; 2]) -> Vec<usize> {
    let mut scores = HashMap::<usize, f64>::new();
    for ranking in rankings {
        for (place, passage) in ranking.into_iter().take(FUSED).enumerate() {
            *scores.entry(passage).or_default() += 1.0 / (60.0 + place as f64);
        }
    }
    let mut order: Vec<_> = scores.keys().copied().collect();
    order.sort_by(|a, b| scores[b].total_cmp(&scores[a]).then(a.cmp(b)));
    order
}

#[async_trait]
impl Tool for Knowledge {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn policy(&self) -> ToolPolicy {
        ToolPolicy::new(SideEffect::Read, Reach::Outside)
    }

    async fn call(&self, call: Call<'_>) -> Result<Output, ToolError> {
        let Query { query } = call.parse()?;
        let found = self
            .search(&query, SHOWN, &*call.run.budget)
            .await
            .map_err(|error| {
                ToolError::failed(format!("The search failed: {error:#}. Go on without it."))
            })?;
        Ok(Output::trusted(found.unwrap_or_else(|| {
            "No passage matches. Try other words.".to_owned()
        })))
    }
}
