//! Ranks passages by meaning. Their vectors are stored, so that a restart does not pay for them again.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use nightdesk_core::keys;
use nightdesk_core::model::ModelError;
use nightdesk_core::store::{Commit, Json, Key, Op};
use nightdesk_core::usage::Usage;
use nightdesk_host::clock::Clock;
use nightdesk_host::store::Store;
use nightdesk_host::tool::Budget;
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::passage::Passage;
use nightdesk_host::model::Embedder;

const BATCH: usize = 32;
/// For embedding the passages, and again for the query. The next search goes on where this one stopped.
const TIMEOUT: Duration = Duration::from_secs(20);
/// Nothing else removes the vectors of passages that are gone.
const KEPT_FOR: Duration = Duration::from_hours(90 * 24);
const MAX_QUERY_BYTES: usize = 1200;

pub struct Vectors {
    embedder: Box<dyn Embedder>,
    store: Arc<dyn Store>,
    clock: Arc<dyn Clock>,
    /// Held while passages are embedded, so that concurrent searches do not each pay for them.
    filling: Mutex<()>,
}

impl Vectors {
    pub fn new(embedder: Box<dyn Embedder>, store: Arc<dyn Store>, clock: Arc<dyn Clock>) -> Self {
        let filling = Mutex::default();
        Self {
            embedder,
            store,
            clock,
            filling,
        }
    }

    /// The passages' indexes, nearest first.
    pub async fn rank(
        &self,
        passages: &[Passage],
        query: &str,
        budget: &dyn Budget,
    ) -> Result<Vec<usize>> {
        timeout(TIMEOUT, self.fill(passages, budget))
            .await
            .context("the passages are still being embedded")??;
        let query = [&query[..query.floor_char_boundary(MAX_QUERY_BYTES)]];
        let query = timeout(TIMEOUT, self.embed(&query, budget)).await;
        let query = query.context("the embedding model is too slow")??.concat();
        let nearness = |passage: &Passage| {
            let vector = passage.vector.get().map_or(&[][..], |vector| vector);
            vector.iter().zip(&query).map(|(a, b)| a * b).sum::<f32>()
        };
        let mut scored: Vec<_> = passages.iter().map(nearness).enumerate().collect();
        scored.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        Ok(scored.into_iter().map(|(index, _)| index).collect())
    }

    pub async fn probe(&self) -> Result<()> {
        let answer = timeout(TIMEOUT, self.embedder.embed(&["ready"])).await;
        let answer = answer.context("the `embedding` model is too slow")?;
        answer.map(drop).context("the `embedding` model failed")
    }

    /// If no answer comes, the estimated cost stays charged to the budget.
    async fn embed(&self, texts: &[&str], budget: &dyn Budget) -> Result<Vec<Vec<f32>>> {
        let bytes: usize = texts.iter().map(|text| text.len()).sum();
        let estimate = self.embedder.cost(bytes.div_ceil(3) as u64);
        budget.reserve(estimate).await?;
        let answer = self.embedder.embed(texts).await;
        let used = match &answer {
            Ok(answer) => answer
                .tokens
                .map_or(estimate, |tokens| self.embedder.cost(tokens)),
            Err(ModelError::Interrupted(_)) => estimate,
            Err(_) => Usage::default(),
        };
        budget.correct(estimate, used).await?;
        Ok(answer?.vectors)
    }

    async fn fill(&self, passages: &[Passage], budget: &dyn Budget) -> Result<()> {
        let _alone = self.filling.lock().await;
        let missing: Vec<_> = passages
            .iter()
            .filter(|passage| passage.vector.get().is_none())
            .collect();
        for batch in missing.chunks(BATCH) {
            self.load(batch).await?;
            let new: Vec<_> = batch
                .iter()
                .copied()
                .filter(|passage| passage.vector.get().is_none())
                .collect();
            if !new.is_empty() {
                self.make(&new, budget).await?;
            }
        }
        Ok(())
    }

    async fn load(&self, passages: &[&Passage]) -> Result<()> {
        let wanted: Vec<_> = passages.iter().map(|passage| self.key(passage)).collect();
        for (passage, stored) in passages.iter().zip(self.store.get(&wanted).await?) {
            if let Some(vector) = stored.as_ref().and_then(decode) {
                passage.vector.get_or_init(|| vector);
            }
        }
        Ok(())
    }

    async fn make(&self, passages: &[&Passage], budget: &dyn Budget) -> Result<()> {
        let texts: Vec<_> = passages.iter().map(|passage| passage.searched()).collect();
        let texts = Vec::from_iter(texts.iter().map(String::as_str));
        let vectors = self.embed(&texts, budget).await?;
        let expires = Some(self.clock.now() + KEPT_FOR);
        let mut ops = Vec::new();
        for (passage, vector) in passages.iter().zip(vectors) {
            ops.push(Op::put(self.key(passage), &encode(&vector), expires));
            passage.vector.get_or_init(|| vector.into());
        }
        Ok(self.store.commit(Commit::of(ops)).await?)
    }

    fn key(&self, passage: &Passage) -> Key {
        keys::vector(self.embedder.identity(), &passage.searched())
    }
}

fn encode(vector: &[f32]) -> String {
    BASE64_STANDARD.encode(
        vector
            .iter()
            .flat_map(|x| x.to_le_bytes())
            .collect::<Vec<_>>(),
    )
}

fn decode(stored: &Json) -> Option<Arc<[f32]>> {
    let bytes = BASE64_STANDARD
        .decode(stored.parse::<String>().ok()?)
        .ok()?;
    Some(
        bytes
            .as_chunks()
            .0
            .iter()
            .map(|four| f32::from_le_bytes(*four))
            .collect(),
    )
}
