//! Secrets that a command prints.

use axum::http::StatusCode;
use serde_json::json;

use crate::harness::{Rig, assert_has, call};
use crate::support::model::{API_KEY, Answer};
use crate::support::{Project, Server, eventually};

/// Each run of it prints the next token.
const COUNTER: &str = "#!/bin/sh\necho >> runs\necho \"Bearer token-number-$(wc -l < runs)\"";

async fn refusing_the_first_token() -> Server {
    Server::start(async |request| match request.header("authorization") {
        "Bearer token-number-1" => (StatusCode::UNAUTHORIZED, String::new()),
        token => (StatusCode::OK, format!("You sent {token}")),
    })
    .await
}

fn with_counter(project: Project, table: &str, more: &str) -> Project {
    project.write_script("token", COUNTER);
    project.with(
        table,
        &format!("headers.Authorization = {{ command = ['./token']{more} }}"),
    )
}

#[tokio::test]
async fn a_models_key_is_fetched_again_on_a_401_and_not_before() {
    let rig = Rig::script([Answer::text("Over.")]).await;
    let project = rig.project("", "");
    project.write_script(
        "key",
        &format!("#!/bin/sh\n[ -e runs ] && echo {API_KEY} || echo an-expired-key\necho >> runs"),
    );
    let config = project
        .read("agent.toml")
        .replace(&format!("\"{API_KEY}\""), "{ command = ['./key'] }");
    project.write("agent.toml", config);
    let daemon = project.serve().await;
    for _ in 0..2 {
        let run = daemon.ended(&daemon.task("Go.").await, "done").await;
        assert!(!run.to_string().contains("model_failed"));
    }
    assert_eq!(daemon.read("runs").len(), 2);
}

#[tokio::test]
async fn a_tool_sends_a_refused_call_again_with_a_new_token_which_is_masked() {
    let rig = Rig::script([call("pay", 1), Answer::text("Over.")]).await;
    let rig = rig.with_tool(refusing_the_first_token().await);
    let daemon = with_counter(
        rig.project("trusted = true", "tools = ['pay']"),
        "tools.pay",
        "",
    )
    .serve()
    .await;
    daemon.ended(&daemon.task("Pay.").await, "done").await;
    assert_eq!(
        (rig.paths().len(), &*rig.last().last),
        (2, "You sent [secret]")
    );
}

#[tokio::test]
async fn a_delivery_that_gets_a_401_goes_out_with_the_next_token() {
    let mut rig = Rig::script([Answer::text("Over.")]).await;
    rig.ops = refusing_the_first_token().await;
    let daemon = with_counter(rig.project("", ""), "channels.ops", "")
        .serve()
        .await;
    let id = daemon.task("Go.").await;
    daemon
        .run_when(&id, |run| run["deliveries"][0]["state"] == "sent")
        .await;
    assert_eq!(
        rig.ops.received().pop().unwrap().header("authorization"),
        "Bearer token-number-2"
    );
}

#[tokio::test]
async fn a_secret_is_fetched_again_after_its_time() {
    let rig = Rig::script([Answer::text("Over.")]).await;
    let project = Project::basic(
        &rig.model,
        &rig.ops,
        "secret = { command = ['cat', 'secret'], refresh = '200ms' }",
        "",
    );
    project.write(
        "agent.toml",
        project.read("agent.toml").replace("'none'", "'bearer'"),
    );
    project.write("secret", "the-first-secret");
    let daemon = project.serve().await;
    let status = async |secret| {
        let request = daemon
            .hook("hook")
            .bearer_auth(secret)
            .json(&json!({ "text": "Go." }));
        request.send().await.unwrap().status()
    };
    assert_eq!(status("the-first-secret").await, 202);
    daemon.write("secret", "the-second-secret");
    eventually("the new secret", async || {
        (status("the-second-secret").await == 202).then_some(())
    })
    .await;
    assert_eq!(status("the-first-secret").await, 401);

    std::fs::remove_file(daemon.path("secret")).unwrap();
    assert_has(
        rig.ops.wait_for_kind("alert", 1).await[0]["text"]
            .as_str()
            .unwrap(),
        "not renewed",
    );
    assert_eq!(status("the-second-secret").await, 202);
}

#[tokio::test]
async fn a_command_that_fails_stops_the_start_and_says_why() {
    let rig = Rig::script([Answer::text("Over.")]).await;
    let project = rig
        .project("", "")
        .with("channels.ops", "secret = { command = ['cat', 'nowhere'] }");
    let served = project.cli(&["serve"]).await;
    assert_eq!(served.code, 2);
    assert_has(&served.stderr, "No such file");
}
