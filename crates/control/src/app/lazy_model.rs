//! A model that no agent names. A fork may ask it, so its key is read only then.

use std::sync::Arc;

use async_trait::async_trait;
use nightdesk_core::model::{ModelError, Reply};
use nightdesk_host::environment::Environment;
use nightdesk_host::model::{Model, Request};
use nightdesk_models::ModelConfig;

pub struct LazyModel(pub ModelConfig, pub Environment);

impl LazyModel {
    fn connect(&self) -> anyhow::Result<Arc<dyn Model>> {
        self.0.connect(&self.1)
    }
}

#[async_trait]
impl Model for LazyModel {
    async fn reply(&self, request: &Request<'_>) -> Result<Reply, ModelError> {
        let model = self
            .connect()
            .map_err(|error| ModelError::Rejected(format!("{error:#}")))?;
        model.reply(request).await
    }

    async fn probe(&self) -> anyhow::Result<()> {
        self.connect()?.probe().await
    }
}
