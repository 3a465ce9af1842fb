//! A client, an agent's tools and events, without the daemon.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use nightdesk_core::event::Origin;
use nightdesk_core::forge::ForgeOrigin;
use nightdesk_forges::{Forge, ForgeSettings, GitHubConfig};
use nightdesk_host::tool::RunContext;
use serde_json::{Value, json};

use super::fake::{FakeGitHub, REPOSITORY};
pub use crate::forges::agent::{Agent, file};
use crate::support::{BINARY, TestClock, TestEnvironment};

pub struct Bench {
    pub fake: FakeGitHub,
    pub environment: TestEnvironment,
    pub clock: Arc<TestClock>,
    pub github: Forge,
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
        Agent::new(keys, &self.github, &self.environment.environment)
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
    Origin::GitHub(ForgeOrigin {
        repository: REPOSITORY.to_owned(),
        number,
        installation: Some(77),
        ..ForgeOrigin::default()
    })
}
