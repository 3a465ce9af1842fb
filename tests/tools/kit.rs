//! Calls tools without a daemon.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use nightdesk_core::problems::Problems;
use nightdesk_core::tool::{Output, ToolError};
use nightdesk_host::environment::Environment;
use nightdesk_host::tool::{Call, RunContext, Tool, Toolset};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::support::{TestEnvironment, eventually, problems};

pub use crate::support::sample;

pub type Outcome = Result<Output, ToolError>;

pub struct Kit {
    pub environment: Environment,
    pub run: RunContext,
    pub tools: Arc<dyn Toolset>,
    _folder: TestEnvironment,
}

impl Kit {
    pub fn new(connect: impl FnOnce(&Environment) -> Arc<dyn Toolset>) -> Self {
        Self::within(TestEnvironment::new(), connect)
    }

    pub fn within(
        folder: TestEnvironment,
        connect: impl FnOnce(&Environment) -> Arc<dyn Toolset>,
    ) -> Self {
        Self {
            environment: folder.environment.clone(),
            run: folder.run(1, json!({"from": "ann@example.test", "account": 7})),
            tools: connect(&folder.environment),
            _folder: folder,
        }
    }

    pub async fn tool(&self, name: &str) -> Arc<dyn Tool> {
        let mut tools = self.tools.tools().await.unwrap().into_iter();
        tools.find(|tool| tool.spec().name == name).expect(name)
    }

    pub async fn call(&self, name: &str, arguments: Value) -> Outcome {
        let call = Call {
            arguments: &arguments,
            idempotency_key: "key-1",
            run: &self.run,
        };
        let tool = self.tool(name).await;
        let time = tool.policy().timeout + Duration::from_secs(30);
        loop {
            let outcome = tokio::time::timeout(time, tool.call(call)).await;
            match outcome.expect("the call hung") {
                // Other tests have the parsers. The daemon would call again too.
                Err(ToolError::Busy { .. }) => {}
                outcome => return outcome,
            }
        }
    }

    pub async fn text(&self, name: &str, arguments: Value) -> String {
        self.call(name, arguments).await.unwrap().text
    }

    pub async fn failure(&self, name: &str, arguments: Value) -> String {
        match self.call(name, arguments).await {
            Err(ToolError::Failed(output)) => output.text,
            other => panic!("expected a failure, not {other:?}"),
        }
    }

    /// A path in the workspace.
    pub fn inside(&self, name: &str) -> PathBuf {
        self.run.workspace.path().unwrap().join(name)
    }
}

/// Writes a file, and makes its folders.
pub fn put(path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
    let path = path.as_ref();
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
    path.to_owned()
}

/// Gives `read_file` a workspace with this one file.
pub async fn read(name: &str, content: impl AsRef<[u8]>) -> Outcome {
    let kit = Kit::new(|_| nightdesk_tools::files::toolset());
    put(kit.inside(name), content);
    kit.call("read_file", json!({"path": name})).await
}

/// What `read_file` says of a file that it cannot read.
pub async fn refusal(name: &str, content: impl AsRef<[u8]>) -> String {
    match read(name, content).await {
        Err(ToolError::Failed(output)) => output.text,
        other => panic!("expected a failure for {name}, not {other:?}"),
    }
}

pub fn config<T: DeserializeOwned>(text: &str) -> T {
    serde_json::from_value(toml::from_str(text).unwrap()).unwrap()
}

/// Each problem as `key.path: message`, one a line.
pub fn complaints(check: impl FnOnce(&mut Problems)) -> String {
    let lines = problems(check).into_iter();
    lines
        .map(|problem| format!("{}: {}\n", problem.path.join("."), problem.message))
        .collect()
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected `{part}` in:\n{text}");
}

pub fn is_running(pid: &str) -> bool {
    fs::read_to_string(format!("/proc/{}/stat", pid.trim()))
        .is_ok_and(|stat| !stat.contains(") Z "))
}

/// The process id that a command writes to `file`.
pub async fn pid_in(file: &Path) -> String {
    let read = async || {
        fs::read_to_string(file)
            .ok()
            .filter(|text| text.ends_with('\n'))
    };
    eventually("a process id", read).await
}

/// The process must be one that would outlast the patience of `eventually`.
pub async fn wait_for_end(pid: &str) {
    eventually("a process to end", async || {
        (!is_running(pid)).then_some(())
    })
    .await;
}
