//! What keeps maintenance from running at the wrong time: windows, locks and pauses.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::plain;
use crate::support::model::{Answer, FakeModel, Protocol};
use crate::support::{Project, Server};

/// An hour that starts so many minutes from now.
fn window(minutes: i64) -> String {
    let from = Timestamp::now() + jiff::SignedDuration::from_mins(minutes);
    let [from, to] = [from, from + Duration::from_hours(1)].map(|time| time.strftime("%R"));
    format!("window = {{ from = '{from}', to = '{to}' }}")
}

#[tokio::test]
async fn an_approved_call_waits_for_its_window_across_a_kill() {
    let (machine, receiver) = (Server::answering("").await, Server::answering("").await);
    let model = FakeModel::script(vec![
        Answer::call("reboot", json!({})),
        Answer::text("Done."),
    ])
    .await;
    let config = |window: String| {
        let tool = format!(
            "[tools.reboot]\ntype = 'http'\nurl = '{}'\ndescription = 'Reboot.'",
            machine.url
        );
        Project::basic_config(
            &model,
            &receiver,
            "",
            &format!("ask = ['reboot']\n{tool}\n{window}"),
        )
    };
    let mut daemon = Project::new(&config(window(120))).serve().await;
    let id = daemon.task("Go").await;
    let request = daemon.request_of(&id).await;
    daemon
        .json(&["approve", request["id"].as_str().unwrap()])
        .await;
    let is_held = |run: &serde_json::Value| {
        run["reason"]
            .as_str()
            .is_some_and(|why| why.contains("window"))
    };
    daemon.run_when(&id, is_held).await;
    daemon.kill_and_restart().await;
    daemon.run_when(&id, is_held).await;
    assert!(machine.received().is_empty());

    daemon.configure(&config(window(-10)));
    daemon.reload().await;
    daemon.ended(&id, "done").await;
    assert_eq!(machine.received().len(), 1);
}

#[tokio::test]
async fn agents_with_one_lock_take_turns() {
    let (gate, receiver) = (CancellationToken::new(), Server::answering("").await);
    let held = Answer::text("Done.").after(gate.clone());
    let model = FakeModel::start(Protocol::Chat, move |seen| match seen.index {
        0 => held.clone(),
        _ => Answer::text("Done."),
    });
    let model = model.await;
    let other = |name: &str, lock: &str| {
        format!(
            "[agents.{name}]\nlock = '{lock}'\n[triggers.{name}]\ntype = 'webhook'\nverify = 'none'\nagent = '{name}'\n"
        )
    };
    let agents = format!(
        "lock = 'disk'\n{}{}",
        other("same", "disk"),
        other("free", "network")
    );
    let daemon = Project::basic(&model, &receiver, "", &agents).serve().await;
    daemon.task("First").await;
    model.wait_for(1).await;
    let second = daemon.post("same", json!({})).await;
    daemon
        .ended(&daemon.post("free", json!({})).await, "done")
        .await;
    daemon
        .run_when(&second, |run| run["status"] == "waiting")
        .await;
    assert_eq!(model.requests().len(), 2);
    gate.cancel();
    daemon.ended(&second, "done").await;
}

#[tokio::test]
async fn a_pause_and_its_end_outlast_a_kill() {
    let (project, model, _receiver) = plain("", "").await;
    let mut daemon = project.serve().await;
    daemon.json(&["pause", "hook"]).await;
    daemon.kill_and_restart().await;
    let id = daemon.task("Go").await;
    daemon.run_when(&id, |run| run["status"] == "waiting").await;
    assert!(model.requests().is_empty());

    daemon.kill().await;
    daemon.json(&["resume", "hook"]).await;
    daemon.start().await;
    daemon.ended(&id, "done").await;
}

#[tokio::test]
async fn a_pause_can_be_ended_after_its_trigger_has_left_the_config() {
    let (project, _model, _receiver) = plain("", "").await;
    project.json(&["pause", "hook"]).await;
    let config = project.read("agent.toml");
    project.write(
        "agent.toml",
        config.replace("triggers.hook", "triggers.other"),
    );
    project.json(&["resume", "hook"]).await;

    project.write("agent.toml", config);
    let daemon = project.serve().await;
    daemon.ended(&daemon.task("Go").await, "done").await;
}

#[tokio::test]
async fn held_calls_are_pointed_out_only_where_a_stranger_can_speak() {
    for (trigger, tool, is_warned) in [
        (false, true, true),
        (true, false, true),
        (true, true, false),
    ] {
        let agent = format!(
            "tools = ['deploy']\n[tools.deploy]\ntype = 'command'\ndescription = 'Deploys.'\n\
             command = ['true']\neffect = 'once'\ntrusted = {tool}"
        );
        let (project, ..) = plain(&format!("trusted = {trigger}"), &agent).await;
        let warnings = nightdesk_config::load(&project.path("agent.toml"))
            .unwrap()
            .warnings;
        assert_eq!(
            warnings.to_string().contains("allow_untrusted"),
            is_warned,
            "{warnings}"
        );
    }
}
