//! Turns texts into vectors, through OpenAI's embeddings protocol.

use nightdesk_core::model::ModelError;
use nightdesk_core::usage::{Price, Usage};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::endpoint::{self, Endpoint};
use crate::failure;
use async_trait::async_trait;
use nightdesk_host::model::{Embedder, Embeddings};

pub struct OpenAiEmbedder {
    pub(super) endpoint: Endpoint,
    pub(super) model: String,
    pub(super) request: Map<String, Value>,
    pub(super) price: Option<Price>,
}

#[derive(Deserialize)]
struct Item {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

#[async_trait]
impl Embedder for OpenAiEmbedder {
    fn identity(&self) -> String {
        json!([self.model, self.request]).to_string()
    }

    fn cost(&self, input_tokens: u64) -> Usage {
        let usage = Usage {
            input_tokens,
            ..Usage::default()
        };
        let usd = self.price.map(|price| price.of(&usage, 0));
        Usage {
            usd: usd.unwrap_or_default(),
            ..usage
        }
    }

    async fn embed(&self, texts: &[&str]) -> Result<Embeddings, ModelError> {
        let body = endpoint::body(json!({"model": self.model, "input": texts}), &self.request)?;
        let incoming = self.endpoint.post(body).await?;
        // A vector's numbers may be rounded, however many digits they come with.
        let answer = incoming.json(|text| serde_json::from_str(text)).await?;
        let mut items = Vec::<Item>::deserialize(&answer["data"])
            .ok()
            .filter(|items| items.len() == texts.len())
            .ok_or_else(|| failure::unexpected("does not hold one embedding for each text"))?;
        items.sort_by_key(|item| item.index);
        let counts = ["prompt_tokens", "total_tokens"].map(|name| answer["usage"][name].as_u64());
        Ok(Embeddings {
            vectors: items
                .into_iter()
                .map(|item| normalised(item.embedding))
                .collect(),
            tokens: counts.into_iter().flatten().next(),
        })
    }
}

fn normalised(vector: Vec<f32>) -> Vec<f32> {
    let length = vector.iter().map(|x| x * x).sum::<f32>().sqrt();
    vector
        .into_iter()
        .map(|x| x / length.max(f32::EPSILON))
        .collect()
}
