//! Ranks passages by meaning. Their vectors are stored, so that a restart does not pay for them again.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use nightdesk_triggers::support::Clock;
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::passage::Passage;
use crate::desk::keys;
use crate::model::Embedder;
use crate::store::{Commit, Json, Key, Op, Store};

const BATCH: usize = 32;
/// For the passages, and again for the query. The next search goes on where this one stopped.
const PATIENCE: Duration = Duration::from_secs(20);
/// Nothing else removes the vectors of passages that are gone.
const KEPT_FOR: Duration = Duration::from_hours(90 * 24);
const MAX_QUERY_BYTES: usize = 1200;

pub struct Vectors {
    embedder: Embedder,
    store: Arc<dyn Store>,
    clock: Arc<dyn Clock>,
    /// Held while passages are embedded, so that concurrent searches do not each pay for them.
    filling: Mutex<()>,
}

impl Vectors {
    pub fn new(embedder: Embedder, store: Arc<dyn Store>, clock: Arc<dyn Clock>) -> Self {
        let filling = Mutex::default();
        Self {
            embedder,
            store,
            clock,
            filling,
        }
    }

    /// The passages' indexes, nearest first.
    pub async fn rank(&self, passages: &[Passage], query: &str) -> Result<Vec<usize>> {
        timeout(PATIENCE, self.fill(passages))
            .await
            .context("the passages are still being embedded")??;
        let query = self
            .embed(&query[..query.floor_char_boundary(MAX_QUERY_BYTES)])
            .await?;
        let nearness = |passage: &Passage| {
            let vector = passage.vector.get().map_or(&[][..], |vector| vector);
            vector.iter().zip(&query).map(|(a, b)| a * b).sum::<f32>()
        };
        let mut scored: Vec<_> = passages.iter().map(nearness).enumerate().collect();
        scored.sort_by(|(_, a), (_, b)| b.total_cmp(a));
        Ok(scored.into_iter().map(|(index, _)| index).collect())
    }

    pub async fn probe(&self) -> Result<()> {
        self.embed("ready")
            .await
            .map(drop)
            .context("the `embedding` model failed")
    }

    async fn embed(&self, text: &str) -> Result<Vec<f32>> {
        let answer = timeout(PATIENCE, self.embedder.embed(&[text])).await;
        Ok(answer.context("the embedding model is too slow")??.concat())
    }

    async fn fill(&self, passages: &[Passage]) -> Result<()> {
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
                self.make(&new).await?;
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

    async fn make(&self, passages: &[&Passage]) -> Result<()> {
        let texts: Vec<_> = passages.iter().map(|passage| passage.searched()).collect();
        let vectors = self
            .embedder
            .embed(&texts.iter().map(String::as_str).collect::<Vec<_>>())
            .await?;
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
