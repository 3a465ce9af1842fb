//! The run loop, its limits, its config and its command line, through the binary.

mod answers;
mod approvals;
mod checked;
mod cli;
mod config;
mod context;
mod currency;
mod deciding;
mod delegation;
mod doubt;
mod effects;
mod limits;
mod many_agents;
mod stored_once;
mod taking_over;
mod talking;
mod tasks;
mod threads;
mod turns;
mod waiting;
mod workflow_blanks;
mod workflow_children;
mod workflow_items;
mod workflow_loops;
mod workflow_retries;
mod workflows;

use serde_json::Value;

use crate::support::model::{Answer, FakeModel, Protocol, Seen};
use crate::support::{Daemon, Project, Server};

/// A [`Project::basic`] whose declared tools all call one server, each under its own path.
pub struct Rig {
    pub model: FakeModel,
    pub ops: Server,
    pub tool: Server,
}

impl Rig {
    pub async fn new(answer: impl Fn(&Seen) -> Answer + Send + Sync + 'static) -> Self {
        Self {
            model: FakeModel::start(Protocol::Chat, answer).await,
            ops: Server::answering("").await,
            tool: Server::start(async |request| format!("{} ran", request.uri.path())).await,
        }
    }

    /// The answers are picked by turn, and the last one repeats.
    pub async fn script<const N: usize>(answers: [Answer; N]) -> Self {
        Self::new(move |seen| answers[seen.turn.min(N - 1)].clone()).await
    }

    pub fn with_tool(self, tool: Server) -> Self {
        Self { tool, ..self }
    }

    /// The tools are `look` (read), `put` (idempotent), `pay` (once) and `wire` (once, asks if unknown).
    pub fn project(&self, trigger: &str, agent: &str) -> Project {
        let tools = [
            ("look", "effect = 'read'"),
            ("put", "effect = 'idempotent'"),
            ("pay", ""),
            ("wire", "on_unknown = 'ask'"),
        ];
        let tables = tools.map(|(name, more)| {
            format!(
                "[tools.{name}]\ntype = 'http'\nurl = '{}/{name}'\ndescription = 'A tool.'\ntrusted = true\n{more}\n\
                 parameters = {{ type = 'object', properties = {{ n = {{ type = 'integer' }} }} }}\n",
                self.tool.url
            )
        });
        Project::basic(
            &self.model,
            &self.ops,
            trigger,
            &format!("{agent}\n{}", tables.concat()),
        )
    }

    /// With a trusted trigger.
    pub async fn serve(&self, agent: &str) -> Daemon {
        self.project("trusted = true", agent).serve().await
    }

    pub fn last(&self) -> Seen {
        self.model.requests().pop().unwrap()
    }

    pub fn paths(&self) -> Vec<String> {
        self.tool
            .received()
            .iter()
            .map(|request| request.uri.path().to_owned())
            .collect()
    }
}

pub fn call(tool: &str, n: usize) -> Answer {
    Answer::call(tool, serde_json::json!({ "n": n }))
}

pub fn text(value: &Value) -> &str {
    value
        .as_str()
        .unwrap_or_else(|| panic!("{value} is not text"))
}

#[track_caller]
pub fn assert_has(whole: &str, part: &str) {
    assert!(whole.contains(part), "{part:?} is not in:\n{whole}");
}

#[track_caller]
pub fn assert_has_all(whole: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert_has(whole, part));
}

/// An example, with its default model replaced.
pub fn example(name: &str, model: &FakeModel) -> Project {
    Project::example(name, |config| {
        config["models"]["default"] = toml::Value::Table(model.config().parse().unwrap())
    })
}
