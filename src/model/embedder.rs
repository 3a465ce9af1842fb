//! Turns texts into vectors, through OpenAI's embeddings protocol.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::endpoint::{self, Endpoint};
use super::{ModelError, failure};

pub struct Embedder {
    pub(super) endpoint: Endpoint,
    pub(super) model: String,
    pub(super) request: Map<String, Value>,
}

#[derive(Deserialize)]
struct Item {
    #[serde(default)]
    index: usize,
    embedding: Vec<f32>,
}

impl Embedder {
    /// Vectors can be compared only if this is the same.
    pub fn identity(&self) -> String {
        json!([self.model, self.request]).to_string()
    }

    /// One vector of length 1 for each text, in one attempt.
    pub async fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>, ModelError> {
        let body = endpoint::body(json!({"model": self.model, "input": texts}), &self.request)?;
        let incoming = self.endpoint.post(body).await?;
        // A vector's numbers may be rounded, however many digits they come with.
        let answer = incoming.json(|text| serde_json::from_str(text)).await?;
        let mut items = Vec::<Item>::deserialize(&answer["data"])
            .ok()
            .filter(|items| items.len() == texts.len())
            .ok_or_else(|| failure::unexpected("does not hold one embedding for each text"))?;
        items.sort_by_key(|item| item.index);
        Ok(items
            .into_iter()
            .map(|item| normalised(item.embedding))
            .collect())
    }
}

fn normalised(vector: Vec<f32>) -> Vec<f32> {
    let length = vector.iter().map(|x| x * x).sum::<f32>().sqrt();
    vector
        .into_iter()
        .map(|x| x / length.max(f32::EPSILON))
        .collect()
}
