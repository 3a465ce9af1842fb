//! An agent's recall tools on a real store, without the daemon.

use std::collections::BTreeMap;
use std::fs;
use std::sync::Arc;

use nightdesk_core::tool::{Output, ToolError};
use nightdesk_host::store::Store;
use nightdesk_host::tool::{Call, RunContext, Toolset};
use nightdesk_store::Location;
use nightdesk_tools::recall::RecallConfig;
use serde_json::{Value, json};

use crate::support::TestEnvironment;

pub struct Rig {
    pub place: TestEnvironment,
    pub store: Arc<dyn Store>,
}

/// One agent, in one run.
pub struct Agent {
    pub toolset: Arc<dyn Toolset>,
    pub run: RunContext,
}

pub fn config(keys: &str) -> RecallConfig {
    serde_json::from_value(toml::from_str(keys).unwrap()).unwrap()
}

impl Rig {
    pub async fn new() -> Self {
        let place = TestEnvironment::new();
        let location = Location::Folder(place.environment.data_dir.join("store"));
        let store = nightdesk_store::open(&location, place.environment.clock.clone())
            .await
            .unwrap();
        Self { place, store }
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.place.environment.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// `keys` are those of the agent's table, and may be followed by `[models.NAME]` tables.
    pub fn connect(&self, name: &str, keys: &str) -> anyhow::Result<Arc<dyn Toolset>> {
        let models = toml::from_str::<Value>(keys).unwrap()["models"].take();
        let models: Option<BTreeMap<String, nightdesk_models::ModelConfig>> =
            serde_json::from_value(models).unwrap();
        let listed = ["remember", "recall", "search_runs"].map(str::to_owned);
        let (config, models) = (config(keys), models.unwrap_or_default());
        let embedder = config
            .embedding_model()
            .map(|model| models[model].connect_embedder(&self.place.environment));
        config.connect(
            name,
            &listed,
            &self.place.environment,
            self.store.clone(),
            embedder.transpose()?,
            vec![self.place.environment.data_dir.clone()],
        )
    }

    pub fn agent(&self, name: &str, keys: &str) -> Agent {
        Agent {
            toolset: self.connect(name, keys).unwrap(),
            run: self.place.run(1, json!({})),
        }
    }
}

impl Agent {
    pub fn serving(mut self, sender: &str) -> Self {
        self.run.audience.owner.sender = Some(sender.to_owned());
        self
    }

    pub async fn try_call(&self, tool: &str, arguments: Value) -> Result<Output, String> {
        let tools = self.toolset.tools().await.unwrap();
        let tool = tools
            .iter()
            .find(|candidate| candidate.spec().name == tool)
            .unwrap();
        let call = Call {
            arguments: &arguments,
            idempotency_key: "key",
            run: &self.run,
        };
        tool.call(call).await.map_err(|error| match error {
            ToolError::Failed(output) => output.text,
            other => panic!("not a plain failure: {other:?}"),
        })
    }

    pub async fn call(&self, tool: &str, arguments: Value) -> Output {
        self.try_call(tool, arguments).await.unwrap()
    }
}
