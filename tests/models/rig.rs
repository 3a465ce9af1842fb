//! A daemon with one agent, one tool and one model, for tests through the binary.

use serde_json::{Value, json};

use crate::support::model::{Answer, FakeModel, Protocol};
use crate::support::{Daemon, Project, Server};

/// The agent's tool `act`, which posts to the receiver.
const ACT: &str = "tools = ['act']\nallow_untrusted = ['act']\n[tools.act]\ntype = 'http'\nurl = 'RECEIVER/act'\n\
    method = 'POST'\ndescription = 'Acts.'\neffect = 'once'\n\
    parameters = { type = 'object', properties = { key = { type = 'string' } }, required = ['key'] }\n";

pub struct Rig {
    pub daemon: Daemon,
    pub model: FakeModel,
    pub receiver: Server,
}

impl Rig {
    pub async fn start(model: FakeModel) -> Self {
        let table = model.config();
        Self::with(model, &table, "").await
    }

    /// `table` is the model's, and `agent` has further keys for the agent.
    pub async fn with(model: FakeModel, table: &str, agent: &str) -> Self {
        let receiver = Server::answering("").await;
        Self {
            daemon: project(&model, &receiver, table, agent).serve().await,
            model,
            receiver,
        }
    }

    /// Its model gives the answer whose index is the task, and "Fine." when it is asked again.
    pub async fn answering(protocol: Protocol, answers: Vec<Answer>) -> Self {
        let model = FakeModel::start(protocol, move |seen| match seen.turn {
            0 if seen.last == seen.task => answers[index(&seen.task)].clone(),
            _ => Answer::text("Fine."),
        });
        Self::start(model.await).await
    }

    /// The ended run of the task with this index.
    pub async fn run(&self, index: usize) -> Value {
        let id = self.daemon.task(&format!("case#{index}#")).await;
        self.daemon
            .run_when(&id, |run| run["ended"].is_string())
            .await
    }

    pub fn acts(&self) -> usize {
        let requests = self.receiver.received();
        requests
            .iter()
            .filter(|request| request.uri == "/act")
            .count()
    }
}

pub fn project(model: &FakeModel, receiver: &Server, table: &str, agent: &str) -> Project {
    let agent = format!("{agent}\n{}", ACT.replace("RECEIVER", &receiver.url));
    let config = Project::basic_config(model, receiver, "", &agent);
    Project::new(&config.replace(&model.config(), table))
}

pub fn index(task: &str) -> usize {
    let (_, rest) = task.split_once("case#").unwrap();
    rest.split_once('#').unwrap().0.parse().unwrap()
}

pub fn error(status: u16, error: Value) -> Answer {
    Answer::status(status, json!({"error": error}))
}

pub fn words(status: u16, message: &str) -> Answer {
    error(status, json!({"message": message}))
}

#[track_caller]
pub fn assert_done(run: &Value, text: &str) {
    assert_eq!(
        (&run["status"], &run["text"]),
        (&json!("done"), &json!(text)),
        "{}",
        run["reason"]
    );
}
