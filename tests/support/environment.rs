//! Surroundings for testing one part without the daemon.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use nightdesk_core::event::Event;
use nightdesk_core::id::RunId;
use nightdesk_core::problems::{Problem, Problems};
use nightdesk_core::run::Audience;
use nightdesk_core::secrets::Secrets;
use nightdesk_core::tool::{Lifespan, Reader};
use nightdesk_core::usage::Usage;
use nightdesk_host::clock::{Clock, SystemClock};
use nightdesk_host::environment::{Environment, Vault};
use nightdesk_host::tool::{Budget, RunContext};
use nightdesk_host::workspace::Workspace;
use serde_json::Value;
use tempfile::TempDir;

pub struct TestEnvironment {
    pub environment: Environment,
    _dir: TempDir,
}

impl TestEnvironment {
    /// In a fresh folder, on the real clock.
    pub fn new() -> Self {
        Self::below(&std::env::temp_dir())
    }

    pub fn below(parent: &Path) -> Self {
        nightdesk_tools::helper::use_program(super::BINARY);
        let dir = TempDir::new_in(parent).unwrap();
        let environment = Environment {
            dir: dir.path().to_owned(),
            data_dir: dir.path().join("data"),
            secrets: Secrets::default(),
            commands: Arc::default(),
            clock: Arc::new(SystemClock),
            http: nightdesk_host::http::client().no_proxy().build().unwrap(),
            vault: Arc::new(MemoryVault::default()),
        };
        Self {
            environment,
            _dir: dir,
        }
    }

    /// A trusted run with a workspace of its own.
    pub fn run(&self, number: u128, payload: Value) -> RunContext {
        let id = RunId(number);
        let now = self.environment.clock.now();
        let folder = self
            .environment
            .data_dir
            .join("workspaces")
            .join(id.to_string());
        RunContext {
            id,
            agent: "tester".to_owned(),
            event: Arc::new(Event::new(id.to_string(), "hook", "test", now, payload)),
            workspace: Workspace::new(folder, Lifespan::PerRun),
            untrusted: false,
            audience: Audience::default(),
            reader: Reader::Model { bytes: 50_000 },
            budget: Arc::new(Unlimited),
        }
    }
}

/// What a config check reports.
pub fn problems(check: impl FnOnce(&mut Problems)) -> Vec<Problem> {
    let mut found = Vec::new();
    check(&mut Problems::new(&mut found));
    found
}

#[derive(Default)]
struct MemoryVault(Mutex<HashMap<String, String>>);

#[async_trait]
impl Vault for MemoryVault {
    async fn load(&self, name: &str) -> anyhow::Result<Option<String>> {
        Ok(self.0.lock().unwrap().get(name).cloned())
    }

    async fn save(&self, name: &str, value: &str) -> anyhow::Result<()> {
        self.0.lock().unwrap().insert(name.into(), value.into());
        Ok(())
    }

    async fn replace(&self, name: &str, old: Option<&str>, new: &str) -> anyhow::Result<bool> {
        let mut values = self.0.lock().unwrap();
        let is_unchanged = values.get(name).map(String::as_str) == old;
        if is_unchanged {
            values.insert(name.into(), new.into());
        }
        Ok(is_unchanged)
    }
}

/// Stands still until it is moved.
pub struct TestClock(Mutex<Timestamp>);

impl TestClock {
    pub fn at(time: &str) -> Arc<Self> {
        Arc::new(Self(Mutex::new(time.parse().unwrap())))
    }

    pub fn set(&self, time: &str) {
        *self.0.lock().unwrap() = time.parse().unwrap();
    }

    pub fn advance(&self, by: Duration) {
        *self.0.lock().unwrap() += by;
    }
}

impl Clock for TestClock {
    fn now(&self) -> Timestamp {
        *self.0.lock().unwrap()
    }
}

#[derive(Debug)]
struct Unlimited;

#[async_trait::async_trait]
impl Budget for Unlimited {
    async fn reserve(&self, _: Usage) -> anyhow::Result<()> {
        Ok(())
    }

    async fn correct(&self, _: Usage, _: Usage) -> anyhow::Result<()> {
        Ok(())
    }
}
