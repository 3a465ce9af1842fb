//! Surroundings for testing one part without the daemon.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use nightdesk::id::RunId;
use nightdesk::run::Audience;
use nightdesk::tools::{Budget, Reader, RunContext, Tenure, Workspace};
use nightdesk::usage::Usage;
use nightdesk_triggers::Event;
use nightdesk_triggers::support::{Clock, Problem, Problems, Secrets, Site, SystemClock, Vault};
use serde_json::Value;
use tempfile::TempDir;

pub struct TestSite {
    pub site: Site,
    _dir: TempDir,
}

impl TestSite {
    /// In a fresh folder, on the real clock.
    pub fn new() -> Self {
        nightdesk::tools::helper::use_program(super::BINARY);
        let dir = TempDir::new().unwrap();
        let site = Site {
            dir: dir.path().to_owned(),
            data_dir: dir.path().join("data"),
            secrets: Secrets::default(),
            clock: Arc::new(SystemClock),
            http: nightdesk::http::client().no_proxy().build().unwrap(),
            vault: Arc::new(MemoryVault::default()),
        };
        Self { site, _dir: dir }
    }

    /// A trusted run with a workspace of its own.
    pub fn run(&self, number: u128, payload: Value) -> RunContext {
        let id = RunId(number);
        let now = self.site.clock.now();
        let folder = self.site.data_dir.join("workspaces").join(id.to_string());
        RunContext {
            id,
            agent: "tester".to_owned(),
            event: Arc::new(Event::new(id.to_string(), "hook", "test", now, payload)),
            workspace: Workspace::new(folder, Tenure::PerRun),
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
