//! The daemon as an installed service: health, reloads, maintenance and the files in `deploy/`.

mod deploy;
mod example;
mod health;
mod holding;
mod reload;
mod systemd;

use serde_json::Value;

use crate::support::model::{Answer, FakeModel};
use crate::support::{Daemon, Project, Server, eventually};

/// A trigger's runs, newest first.
pub async fn runs(daemon: &Daemon, trigger: &str) -> Vec<Value> {
    let list = daemon
        .api(&format!("runs?trigger={trigger}&limit=1000"))
        .await;
    list.as_array().unwrap().clone()
}

pub async fn runs_when(
    daemon: &Daemon,
    trigger: &str,
    holds: impl Fn(&[Value]) -> bool,
) -> Vec<Value> {
    let look = async || Some(runs(daemon, trigger).await).filter(|runs| holds(runs));
    eventually(&format!("runs of {trigger}"), look).await
}

/// A trigger's entry in `status`.
pub async fn trigger_when(daemon: &Daemon, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
    let look = async || {
        let status = daemon.api("status").await;
        let mut triggers = status["triggers"].as_array()?.iter();
        triggers
            .find(|trigger| trigger["name"] == name && holds(trigger))
            .cloned()
    };
    eventually(&format!("the status of {name}"), look).await
}

/// Their reasons, newest first, once there are at least `count`.
pub async fn rejections(daemon: &Daemon, name: &str, count: usize) -> Vec<String> {
    let trigger = trigger_when(daemon, name, |trigger| {
        trigger["rejections"][count - 1].is_object()
    })
    .await;
    let all = trigger["rejections"].as_array().unwrap().iter();
    all.map(|one| one["reason"].as_str().unwrap().to_owned())
        .collect()
}

/// Their texts, oldest first, once there are at least `count`.
pub async fn alerts(receiver: &Server, count: usize) -> Vec<String> {
    let look = async || {
        let bodies = receiver
            .received()
            .into_iter()
            .map(|request| request.json());
        let alerts = bodies.filter(|body| body["kind"] == "alert");
        let texts: Vec<_> = alerts
            .map(|body| body["text"].as_str().unwrap().to_owned())
            .collect();
        (texts.len() >= count).then_some(texts)
    };
    eventually(&format!("{count} alerts"), look).await
}

/// A daemon with the trigger `hook`, whose model always says the same.
async fn plain(trigger: &str, agent: &str) -> (Project, FakeModel, Server) {
    let model = FakeModel::script(vec![Answer::text("Done.")]).await;
    let receiver = Server::answering("").await;
    (
        Project::basic(&model, &receiver, trigger, agent),
        model,
        receiver,
    )
}
