//! A client, an agent's tools and events, without the daemon.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use nightdesk_core::event::Origin;
use nightdesk_core::tool::{Output, ToolError};
use nightdesk_forges::github::{GitHub, GitHubConfig, RepositoryConfig};
use nightdesk_host::tool::{Call, RunContext, Tool, Toolset};
use nightdesk_tools::sandbox::SandboxConfig;
use serde_json::{Value, json};

use super::fake::{FakeGitHub, REPOSITORY};
use crate::support::{BINARY, TestClock, TestEnvironment};

pub struct Bench {
    pub fake: FakeGitHub,
    pub environment: TestEnvironment,
    pub clock: Arc<TestClock>,
    pub github: GitHub,
    runs: AtomicU64,
}

impl Bench {
    pub async fn with_app() -> Self {
        Self::with(FakeGitHub::with_app).await
    }

    pub async fn with_token() -> Self {
        Self::with(FakeGitHub::with_token).await
    }

    pub async fn with(table: impl FnOnce(&FakeGitHub) -> Value) -> Self {
        nightdesk_tools::helper::use_program(BINARY);
        let clock = TestClock::at("2026-05-04T03:00:00.123Z");
        let fake = FakeGitHub::on(clock.clone()).await;
        let mut environment = TestEnvironment::new();
        environment.environment.clock = clock.clone();
        let config: GitHubConfig = serde_json::from_value(table(&fake)).unwrap();
        Self {
            github: config.client(&environment.environment).unwrap(),
            fake,
            environment,
            clock,
            runs: AtomicU64::new(1),
        }
    }

    /// An agent with these keys and every GitHub tool.
    pub fn agent(&self, keys: Value) -> Agent {
        let sandbox: SandboxConfig = serde_json::from_value(keys.clone()).unwrap();
        let config: RepositoryConfig = serde_json::from_value(keys).unwrap();
        let listed: Vec<String> = config.offers().into_iter().map(|it| it.name).collect();
        let sandbox = sandbox.connect(&self.environment.environment, &[]).unwrap();
        let toolset = config.connect(
            &listed,
            &self.github,
            &sandbox,
            &self.environment.environment,
        );
        Agent(toolset.unwrap())
    }

    /// A run that a GitHub webhook started.
    pub fn run(&self, payload: Value) -> RunContext {
        let mut run = self.scheduled_run();
        let event = Arc::make_mut(&mut run.event);
        let login = payload["sender"]["login"].as_str();
        event.sender = login.map(|login| format!("github:{login}"));
        let number = payload["issue"]["number"].as_u64();
        event.origin = Some(origin(number.or(payload["number"].as_u64())));
        event.payload = payload;
        run
    }

    pub fn run_on(&self, number: u64) -> RunContext {
        self.run(self.fake.opened(number))
    }

    pub fn run_on_new_issue(&self) -> RunContext {
        self.run_on(
            self.fake
                .open_issue("stranger", "It crashes", "Every time."),
        )
    }

    pub fn scheduled_run(&self) -> RunContext {
        let number = self.runs.fetch_add(1, Ordering::Relaxed);
        self.environment.run(number.into(), json!({}))
    }
}

pub fn origin(number: Option<u64>) -> Origin {
    Origin::GitHub {
        repository: REPOSITORY.to_owned(),
        number,
        installation: Some(77),
    }
}

pub fn file(run: &RunContext, path: &str) -> PathBuf {
    run.workspace.path().unwrap().join(path)
}

pub struct Agent(pub Arc<dyn Toolset>);

impl Agent {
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
