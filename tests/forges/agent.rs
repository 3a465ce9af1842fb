//! An agent's forge tools, called without the daemon.

use std::path::PathBuf;
use std::sync::Arc;

use nightdesk_core::tool::{Output, ToolError};
use nightdesk_forges::{Forge, Forges, RepositoryConfig};
use nightdesk_host::environment::Environment;
use nightdesk_host::tool::{Call, RunContext, Tool, Toolset};
use nightdesk_tools::sandbox::SandboxConfig;
use serde_json::Value;

pub fn file(run: &RunContext, path: &str) -> PathBuf {
    run.workspace.path().unwrap().join(path)
}

pub struct Agent(pub Arc<dyn Toolset>);

impl Agent {
    /// With these keys and every tool of the forge.
    pub fn new(keys: Value, forge: &Forge, environment: &Environment) -> Self {
        let sandbox: SandboxConfig = serde_json::from_value(keys.clone()).unwrap();
        let config: RepositoryConfig = serde_json::from_value(keys).unwrap();
        let mut listed: Vec<String> = config.offers().into_iter().map(|it| it.name).collect();
        listed.retain(|name| name.starts_with(forge.kind().key()));
        let sandbox = sandbox.connect(environment, &[]).unwrap();
        let forges = Forges::from_iter([forge.clone()]);
        Self(
            config
                .connect(&listed, &[], &forges, &sandbox, environment)
                .unwrap(),
        )
    }

    pub async fn prepare(&self, run: &RunContext) {
        self.0.prepare(run, "").await.unwrap();
    }

    pub async fn tool(&self, name: &str) -> Arc<dyn Tool> {
        let mut tools = self.0.tools().await.unwrap().into_iter();
        tools.find(|tool| tool.spec().name == name).unwrap()
    }

    pub async fn call(
        &self,
        run: &RunContext,
        tool: &str,
        arguments: Value,
    ) -> Result<Output, ToolError> {
        let call = Call {
            arguments: &arguments,
            idempotency_key: "key",
            run,
        };
        self.tool(tool).await.call(call).await
    }

    pub async fn text(&self, run: &RunContext, tool: &str, arguments: Value) -> String {
        self.call(run, tool, arguments).await.unwrap().text
    }

    /// Asserts that the call fails with `reason` in what the model is told.
    pub async fn refuses(&self, run: &RunContext, tool: &str, arguments: Value, reason: &str) {
        match self.call(run, tool, arguments).await {
            Err(ToolError::Failed(output)) if output.text.contains(reason) => {}
            other => panic!("expected a failure about {reason:?}, got {other:?}"),
        }
    }
}
