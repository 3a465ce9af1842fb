//! Runs one test of the sandbox with and without its namespaces.

use std::fs::File;
use std::path::Path;

use nightdesk_tools::sandbox::SandboxConfig;
use serde_json::{Value, json};

use super::kit::{Kit, assert_has, put};
use super::puppet::Stage;
use crate::support::{Project, TestEnvironment, eventually};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layers {
    Both,
    /// The daemon's files lie below `/tmp`, where mounts guard them in place of Landlock.
    BothInTmp,
    InnerOnly,
}

/// Makes a test for each of the [`Layers`] from each function that takes them.
macro_rules! in_all_layers {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use crate::tools::layers::Layers;

            #[tokio::test]
            async fn with_namespaces() {
                super::$test(Layers::Both).await;
            }

            #[tokio::test]
            async fn with_namespaces_below_tmp() {
                super::$test(Layers::BothInTmp).await;
            }

            #[tokio::test]
            async fn without_namespaces() {
                super::$test(Layers::InnerOnly).await;
            }
        }
    )*};
}
pub(super) use in_all_layers;

impl Layers {
    pub fn has_namespaces(self) -> bool {
        self != Self::InnerOnly
    }

    fn parent(self) -> &'static Path {
        Path::new(match self {
            Self::BothInTmp => "/tmp",
            _ => "/var/tmp",
        })
    }

    /// The shell of an agent with these keys, whose `agent.toml` holds a secret.
    pub fn shell(self, keys: &str) -> Kit {
        let mut keys: Value = toml::from_str(keys).unwrap();
        if keys["sandbox"] != "none" {
            keys["sandbox"]["namespaces"] = self.has_namespaces().into();
        }
        let config: SandboxConfig = serde_json::from_value(keys).unwrap();
        Kit::within(TestEnvironment::below(self.parent()), |environment| {
            let hidden = [put(environment.path("agent.toml"), "hunter2")];
            config.connect(environment, &hidden).unwrap().toolset()
        })
    }

    /// Like [`Stage::project`]. `agent` gives its sandbox in dotted keys.
    pub fn project(self, stage: &Stage, agent: &str) -> Project {
        let agent = format!("sandbox.namespaces = {}\n{agent}", self.has_namespaces());
        let config = stage.project("", &agent).read("agent.toml");
        Project::below(self.parent(), &config)
    }

    /// How a command is told that it may not read a file.
    pub fn unreadable(self) -> &'static str {
        match self {
            Self::BothInTmp => "No such file",
            _ => "Permission denied",
        }
    }

    #[track_caller]
    pub fn assert_unreadable(self, output: &str) {
        assert_has(output, self.unreadable());
        assert!(!output.contains("hunter2"), "{output}");
    }
}

impl Kit {
    pub async fn succeeds(&self, command: &str) -> String {
        self.text("shell", json!({"command": command})).await
    }

    pub async fn fails(&self, command: &str) -> String {
        self.failure("shell", json!({"command": command})).await
    }
}

pub fn python(code: &str) -> String {
    format!("/usr/bin/python3 - <<'END'\nimport ctypes, os, resource, socket\n{code}\nEND")
}

/// Locks the file `held` for as long as the shell or a child of it lives. In a namespace, a process
/// id would mean nothing to the test.
pub const HOLD: &str = "exec 9> held; flock 9; echo >&9";

/// Leaves a child with that lock in a session of its own, whose parent has gone.
pub fn runaway() -> String {
    format!("(setsid sh -c '{HOLD}; exec sleep 300' &); until [ -s held ]; do sleep 0.01; done")
}

/// The file that a command locks with [`HOLD`].
pub struct Held(File);

impl Held {
    pub async fn at(path: &Path) -> Self {
        let open = async || {
            File::open(path)
                .ok()
                .filter(|it| it.metadata().unwrap().len() > 0)
        };
        Self(eventually("a command to take its lock", open).await)
    }

    pub fn is_free(&self) -> bool {
        self.0.try_lock().is_ok()
    }

    pub async fn wait_for_end(&self) {
        eventually("a process to end", async || self.is_free().then_some(())).await;
    }
}
