//! Servers behind OAuth.

use std::process::Stdio;

use nightdesk_tools::mcp::McpConfig;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio_util::sync::CancellationToken;

use super::fake::count;
use super::provider::{CLIENT, Provider};
use super::{installed, listen};
use crate::store::postgres::fresh_database;
use crate::support::model::{Answer, FakeModel};
use crate::support::{BINARY, Daemon, Project, Server, eventually, free_port, repository};
use crate::tools::kit::{assert_has, complaints, config};
use crate::tools::puppet::{Stage, assert_results, orders, results};

const COMMAND: &str = "`nightdesk login mcp.s`";
const MASKED: &str = "worked: by [secret]";

#[derive(Clone, Copy, PartialEq)]
enum Browser {
    Here,
    /// As over SSH: its last address is pasted.
    Elsewhere,
}

/// Gives the address that was opened, or what the command said when it failed.
async fn login(project: &Project, arguments: &[&str], browser: Browser) -> Result<String, String> {
    let mut command = project.program(BINARY);
    let command = command.arg("login").args(arguments).stdin(Stdio::piped());
    let mut child = command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let address = lines.next_line().await.unwrap();
    if let Some(address) = &address {
        let http = nightdesk_host::http::client().no_proxy().build().unwrap();
        let page = http.get(address).send().await.unwrap();
        let back = page.headers()["location"].to_str().unwrap();
        if browser == Browser::Here {
            assert_eq!(http.get(back).send().await.unwrap().status(), 200);
        } else {
            let stdin = child.stdin.as_mut().unwrap();
            stdin
                .write_all(format!("{back}\n").as_bytes())
                .await
                .unwrap();
        }
    }
    let output = child.wait_with_output().await.unwrap();
    (address.filter(|_| output.status.success()))
        .ok_or_else(|| String::from_utf8(output.stderr).unwrap())
}

async fn sign_in(project: &Project) -> String {
    login(project, &["mcp.s"], Browser::Here).await.unwrap()
}

fn agent(provider: &Provider, oauth: &str) -> String {
    format!(
        "tools = ['s__*']\nallow_untrusted = ['s__*']\n[mcp.s]\nurl = '{}/mcp'\noauth = {{ {oauth} }}",
        provider.server.url
    )
}

async fn setup(oauth: &str) -> (Stage, Provider, Project) {
    let (stage, provider) = (Stage::new().await, Provider::start().await);
    let project = stage.project("", &agent(&provider, oauth));
    (stage, provider, project)
}

fn call(tool: &str) -> Value {
    json!([[format!("s__{tool}"), {}]])
}

/// Gives the reason.
async fn awaits_login(daemon: &Daemon, run: &str) -> String {
    let run = daemon
        .run_when(run, |run| {
            run["status"] == "waiting" || run["ended"].is_string()
        })
        .await;
    let reason = run["reason"].as_str().unwrap();
    assert!(
        run["status"] == "waiting" && reason.contains(COMMAND),
        "{run:#}"
    );
    reason.to_owned()
}

async fn calls_for_login(daemon: &Daemon, ops: &Server) -> usize {
    daemon.outbox_settled().await;
    (ops.of_kind("alert").iter())
        .filter(|alert| alert.to_string().contains(COMMAND))
        .count()
}

#[tokio::test]
async fn runs_wait_for_the_first_login_under_one_alert() {
    let (stage, provider, project) = setup("").await;
    let mut daemon = project.serve().await;
    let runs = [
        daemon.order(call("read")).await,
        daemon.order(call("read")).await,
    ];
    for run in &runs {
        assert_has(&awaits_login(&daemon, run).await, "nobody has signed in");
    }
    assert_eq!(calls_for_login(&daemon, &stage.ops).await, 1);
    assert!(stage.model.requests().is_empty());
    assert_has(&daemon.cli(&["doctor"]).await.stdout, COMMAND);
    let mut watcher = daemon.program(BINARY);
    let watcher = watcher.args(["run", "hook", "--event", "event.json"]);
    daemon.write("event.json", r#"{"text": "Nothing."}"#);
    let log = std::fs::File::create(daemon.path("watch.log")).unwrap();
    let _watcher = watcher
        .stdout(log.try_clone().unwrap())
        .stderr(log)
        .spawn()
        .unwrap();
    eventually("`run` to say why it waits", async || {
        daemon.read("watch.log").contains(COMMAND).then_some(())
    })
    .await;

    login(&daemon, &["mcp.s"], Browser::Elsewhere)
        .await
        .unwrap();
    for run in &runs {
        assert_eq!(results(&daemon.ended(run, "done").await), [MASKED]);
    }
    daemon.kill_and_restart().await;
    assert_eq!(daemon.perform(call("read")).await, [MASKED]);
    assert_eq!(provider.state().grants, ["authorization_code"]);
    assert!(!daemon.log().contains("-token-"));
}

#[tokio::test]
async fn a_login_and_a_run_work_without_a_daemon() {
    let (_stage, _provider, project) = setup(CLIENT).await;
    project.write(
        "event.json",
        json!({ "text": orders(&call("read")) }).to_string(),
    );
    let run = ["run", "hook", "--event", "event.json"];
    let before = project.cli(&run).await;
    assert!(
        before.code != 0 && before.stdout.contains(COMMAND),
        "{before:#?}"
    );

    let port = free_port().to_string();
    let address = login(&project, &["mcp.s", "--port", &port], Browser::Here)
        .await
        .unwrap();
    assert_has(&address, &format!("localhost%3A{port}%2Fcallback"));
    assert_has(&address, "client_id=robot");
    assert_eq!(results(&project.json(&run).await), [MASKED]);
}

#[tokio::test]
async fn a_token_is_renewed_when_it_is_refused_or_due_and_the_session_goes_on() {
    let (_stage, provider, project) = setup("").await;
    let daemon = project.serve().await;
    sign_in(&daemon).await;
    daemon.perform(call("read")).await;
    let handshakes = count(&provider.server.received(), "initialize");

    provider.state().access.clear();
    provider.state().life = Some(1);
    assert_eq!(daemon.perform(call("read")).await, [MASKED]);
    assert_eq!(provider.state().calls.len(), 2);
    let grants = provider.state().grants.len();
    eventually("a renewal", async || {
        assert_eq!(daemon.perform(call("read")).await, [MASKED]);
        (provider.state().grants.len() > grants).then_some(())
    })
    .await;
    assert_eq!(count(&provider.server.received(), "initialize"), handshakes);
}

#[tokio::test]
async fn an_outage_of_the_token_endpoint_does_not_end_the_login() {
    let (stage, provider, project) = setup("").await;
    let mut daemon = project.serve().await;
    sign_in(&daemon).await;
    provider.state().access.clear();
    provider.state().is_down = true;
    let run = daemon.order(call("read")).await;
    let waiting = daemon
        .run_when(&run, |run| run["status"] == "waiting")
        .await;
    assert_has(waiting["reason"].as_str().unwrap(), "gets no new token");
    provider.state().is_down = false;
    daemon.kill_and_restart().await;
    assert_eq!(results(&daemon.ended(&run, "done").await), [MASKED]);
    assert_eq!(calls_for_login(&daemon, &stage.ops).await, 0);
}

#[tokio::test]
async fn a_call_waits_out_a_lapsed_login_and_is_made_once() {
    for restarts_before_the_call in [false, true] {
        let (provider, ops, gate) = (
            Provider::start().await,
            Server::answering("").await,
            CancellationToken::new(),
        );
        let answers = vec![
            Answer::call("s__read", json!({})).after(gate.clone()),
            Answer::text("Done."),
        ];
        let model = FakeModel::script(answers).await;
        let mut daemon = Project::basic(&model, &ops, "", &agent(&provider, ""))
            .serve()
            .await;
        sign_in(&daemon).await;
        let run = daemon.task("Go.").await;
        model.wait_for(1).await;
        provider.revoke();
        if restarts_before_the_call {
            daemon.kill_and_restart().await;
        }
        gate.cancel();
        assert_has(&awaits_login(&daemon, &run).await, "expired or was revoked");
        let later = daemon.task("Go.").await;
        awaits_login(&daemon, &later).await;
        assert_eq!(calls_for_login(&daemon, &ops).await, 1);

        daemon.kill_and_restart().await;
        sign_in(&daemon).await;
        for run in [&run, &later] {
            assert_eq!(results(&daemon.ended(run, "done").await), [MASKED]);
        }
        assert_eq!(provider.state().calls.len(), 2);
        assert_eq!(calls_for_login(&daemon, &ops).await, 1);
        daemon.json(&["runs", "replay", &run]).await;
    }
}

#[tokio::test]
async fn a_call_that_needs_more_access_asks_for_one_more_login() {
    for (is_stingy, expected) in [(false, MASKED), (true, "failed: Nothing was done")] {
        let (_stage, provider, project) = setup("").await;
        provider.state().is_stingy = is_stingy;
        let daemon = project.serve().await;
        assert!(!sign_in(&daemon).await.contains("write"));
        let run = daemon.order(call("write")).await;
        assert_has(&awaits_login(&daemon, &run).await, "more access: write");
        assert_eq!(daemon.perform(call("read")).await, [MASKED]);
        assert_has(&sign_in(&daemon).await, "scope=read+write");
        assert_results(&results(&daemon.ended(&run, "done").await), &[expected]);
    }
}

#[tokio::test]
async fn a_machine_needs_no_login_and_keeps_to_its_scopes() {
    let machine = format!("{CLIENT}, grant = 'client_credentials'");
    for (more, expected) in [
        ("", MASKED),
        (", scopes = ['read']", "failed: Nothing was done"),
    ] {
        let (_stage, provider, project) = setup(&format!("{machine}{more}")).await;
        let daemon = project.serve().await;
        assert_eq!(daemon.perform(call("read")).await, [MASKED]);
        provider.revoke();
        assert_eq!(daemon.perform(call("read")).await, [MASKED]);
        assert_eq!(provider.state().grants, ["client_credentials"; 2]);
        assert_results(&daemon.perform(call("write")).await, &[expected]);
        assert_has(
            &login(&daemon, &["mcp.s"], Browser::Here).await.unwrap_err(),
            "needs no login",
        );
    }
    let (_stage, _provider, project) = setup(&machine.replace("robot-secret", "a-wrong-one")).await;
    let daemon = project.serve().await;
    let run = daemon
        .ended(&daemon.order(call("read")).await, "failed")
        .await;
    assert_has(run["reason"].as_str().unwrap(), "invalid_client");
}

#[tokio::test]
async fn nodes_share_a_login_and_one_of_them_renews_it() {
    let (stage, provider) = (Stage::new().await, Provider::start().await);
    let database = format!("database = '{}'\nworkers = 1", fresh_database().await);
    let mut nodes = Vec::new();
    for _ in 0..3 {
        nodes.push(
            stage
                .project("", &agent(&provider, ""))
                .with("daemon", &database)
                .serve()
                .await,
        );
    }
    sign_in(&nodes[0]).await;
    for round in 1..=3 {
        provider.state().access.clear();
        let runs = nodes.iter().map(|node| node.perform(call("read")));
        assert_eq!(futures_util::future::join_all(runs).await, [[MASKED]; 3]);
        assert_eq!(provider.state().grants.len(), 1 + round);
    }
}

#[tokio::test]
async fn a_code_from_another_issuer_is_not_redeemed() {
    let (_stage, provider, project) = setup("").await;
    provider.state().false_name = Some("https://other.example");
    assert_has(
        &login(&project, &["mcp.s"], Browser::Here)
            .await
            .unwrap_err(),
        "issuer mismatch",
    );
    assert!(provider.state().grants.is_empty());

    let (_stage, _provider, project) = setup("issuer = 'https://other.example'").await;
    assert_has(
        &login(&project, &["mcp.s"], Browser::Here)
            .await
            .unwrap_err(),
        "issuer mismatch",
    );
}

#[tokio::test]
async fn a_token_does_not_follow_its_server_to_another_address() {
    let (stage, _provider, project) = setup("").await;
    sign_in(&project).await;
    let other = Provider::start().await;
    project.configure(&Project::basic_config(
        &stage.model,
        &stage.ops,
        "",
        &agent(&other, ""),
    ));
    let daemon = project.serve().await;
    awaits_login(&daemon, &daemon.order(call("read")).await).await;
    assert!(other.server.received().is_empty());
}

#[test]
fn keys_that_do_not_go_together_are_named() {
    let url = "url = 'https://a.test/mcp'\n";
    for (keys, complaint) in [
        (
            "command = ['x']\noauth = {}".to_owned(),
            "it goes with `url`",
        ),
        (
            format!("{url}headers.authorization = 'x'\noauth = {{}}"),
            "not both",
        ),
        (
            format!("{url}oauth.client_secret = 'x'"),
            "needs a `client_id`",
        ),
        (
            format!("{url}oauth.grant = 'client_credentials'"),
            "a `client_secret`",
        ),
        (
            format!("{url}oauth.client_metadata_url = 'http://a.test/c'"),
            "https URL",
        ),
    ] {
        let server: McpConfig = config(&keys);
        assert_has(&complaints(|problems| server.check(problems)), complaint);
    }
}

/// Its server, and so its OAuth, is the Python SDK's.
#[tokio::test]
async fn the_tickets_example() {
    let (port, script) = (
        free_port(),
        repository().join("examples/tickets/helpdesk.py"),
    );
    let command = [
        installed("venv/bin/python"),
        script.display().to_string(),
        port.to_string(),
    ];
    let _helpdesk = listen(&command, port).await;
    let model = FakeModel::script(vec![
        Answer::call("helpdesk__list_tickets", json!({})),
        Answer::call("helpdesk__close_ticket", json!({ "ticket": "T-1" })),
        Answer::text("I closed T-1."),
    ])
    .await;
    let project = Project::example("tickets", |config| {
        config["models"]["default"] = model.config().parse::<toml::Table>().unwrap().into();
        config["mcp"]["helpdesk"]["url"] = format!("http://127.0.0.1:{port}/mcp").into();
    });
    login(&project, &["mcp.helpdesk"], Browser::Here)
        .await
        .unwrap();
    let waiting = project.cli(&["run", "morning"]).await;
    let request = &project.json(&["approvals", "list"]).await[0];
    assert!(
        request["text"].to_string().contains("Close T-1?"),
        "{waiting:#?}"
    );
    project
        .json(&["answer", request["id"].as_str().unwrap(), "defaults"])
        .await;

    let daemon = project.serve().await;
    assert_results(
        &results(&daemon.ended(request["run"].as_str().unwrap(), "done").await),
        &[
            "worked: Thanks, it works",
            "worked: T-1 is closed as solved",
        ],
    );
}
