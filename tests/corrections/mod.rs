//! Corrections, examples, erasure, the report and search, through the binary.

mod cases;
mod examples;
mod forgetting;
mod keeping;
mod report;
mod reviewing;
mod search;

use serde_json::{Value, json};

use crate::harness::{Rig, call, text};
use crate::support::model::{Answer, Seen};
use crate::support::{Daemon, Project};

const BY_USER: &str = "sender = '{{ event.payload.user or \"ann\" }}'";
const DRAFTS: &str = "deliver = [{ channel = 'ops', ask = true }]";

/// It does what its latest message's first word says, or else repeats that line.
fn clerk(seen: &Seen) -> Answer {
    let line = seen.last.lines().next().unwrap_or_default();
    match line.split_once(' ') {
        Some(("pay", amount)) => call("pay", amount.parse().unwrap()),
        Some(("lawyer", _)) => Answer::call("hand_off", json!({ "reason": "a threat" })),
        Some(("remember", _)) => Answer::call("remember", json!({ "text": line })),
        Some(("write", _)) => {
            Answer::call("write_file", json!({ "path": "a.txt", "content": line }))
        }
        Some(("crash", _)) => Answer::status(400, json!({ "error": { "message": line } })),
        _ => Answer::text(format!("About {line}")),
    }
}

async fn rig() -> Rig {
    Rig::new(clerk).await
}

#[derive(Clone, Copy)]
enum Store {
    Folder,
    Postgres,
}

async fn on(store: Store, project: Project) -> Project {
    match store {
        Store::Folder => project,
        Store::Postgres => {
            let url = crate::store::postgres::fresh_database().await;
            project.with("daemon", &format!("database = '{url}'"))
        }
    }
}

async fn done(daemon: &Daemon, user: &str, words: &str) -> String {
    let id = daemon
        .post("hook", json!({ "user": user, "text": words }))
        .await;
    daemon.ended(&id, "done").await;
    id
}

/// Runs the task, and answers its request with `nightdesk VERB ID MORE`.
async fn decide(daemon: &Daemon, task: &str, verb: &str, more: &[&str]) -> String {
    let run = daemon.task(task).await;
    let request = daemon.request_of(&run).await;
    daemon
        .json(&[&[verb, text(&request["id"])], more].concat())
        .await;
    daemon.ended(&run, "done").await;
    run
}

/// Marks an example, and gives its id.
async fn teach(daemon: &Daemon, user: &str, task: &str, answer: &str) -> String {
    let run = done(daemon, user, task).await;
    let rated = daemon
        .json(&["feedback", &run, "bad", "--answer", answer, "--example"])
        .await;
    text(&rated["id"]).to_owned()
}

/// Oldest first.
async fn corrections(project: &Project) -> Vec<Value> {
    let listed = project.json(&["feedback", "list"]).await;
    listed.as_array().unwrap().iter().rev().cloned().collect()
}
