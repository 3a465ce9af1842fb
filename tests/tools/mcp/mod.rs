//! Against the protocol's reference server and its Python SDK, which `tests/setup/tools` installs.

mod fake;
mod logins;
mod provider;
mod questions;
mod quirks;
mod sdks;

use std::process::Stdio;
use std::time::Duration;

use nightdesk_core::tool::{SideEffect, ToolError};
use nightdesk_host::process;
use nightdesk_tools::mcp::McpConfig;
use serde_json::json;
use tokio::process::Child;

use super::kit::{Kit, assert_has, complaints, config, pid_in, wait_for_end};
use crate::support::{eventually, free_port, repository};

/// The reference server has no setting for its address, and would listen on every one.
const LOOPBACK_ONLY: &str = "--import=data:text/javascript,import { Server } from 'node:net'; \
    const { listen } = Server.prototype; \
    Server.prototype.listen = function (port, done) { return listen.call(this, port, '127.0.0.1', done) }";

fn installed(path: &str) -> String {
    let path = crate::support::cache().join("mcp").join(path);
    assert!(path.exists(), "run tests/setup/tools first");
    path.display().to_string()
}

fn reference(transport: &str) -> Vec<String> {
    let script = installed("node_modules/@modelcontextprotocol/server-everything/dist/index.js");
    vec![
        "node".into(),
        LOOPBACK_ONLY.into(),
        script,
        transport.into(),
    ]
}

pub fn sdk(extra_tools: usize) -> Vec<String> {
    let script = repository().join("tests/tools/mcp/servers/misbehaving.py");
    vec![
        installed("venv/bin/python"),
        script.display().to_string(),
        extra_tools.to_string(),
    ]
}

fn connect(keys: &str) -> Kit {
    let server: McpConfig = config(keys);
    assert_eq!(complaints(|problems| server.check(problems)), "");
    Kit::new(|environment| server.connect("s", environment).unwrap())
}

fn over_stdio(command: &[String]) -> Kit {
    connect(&format!("command = {command:?}\nenv.TOKEN = 'from-env'"))
}

fn over_http(port: u16) -> Kit {
    connect(&format!(
        "url = 'http://127.0.0.1:{port}/mcp'\nheaders.X-Token = 'from-header'"
    ))
}

async fn listen(command: &[String], port: u16) -> Child {
    let mut command = process::command(command, repository());
    command.env("PORT", port.to_string()).kill_on_drop(true);
    let child = command
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    eventually("an MCP server", async || {
        std::net::TcpStream::connect(("127.0.0.1", port)).ok()
    })
    .await;
    child
}

async fn try_reference_tools(kit: &Kit) {
    kit.tools.probe().await.unwrap();
    let sum = kit.tool("s__get-sum").await;
    assert_eq!(sum.spec().parameters["required"], json!(["a", "b"]));
    // The server's own hint says that it only reads.
    assert_eq!(
        (sum.policy().effect, sum.is_deferred()),
        (SideEffect::Once, false)
    );
    let output = kit
        .call("s__get-sum", json!({"a": 2, "b": 40}))
        .await
        .unwrap();
    assert_eq!(
        (output.text.as_str(), output.untrusted),
        ("The sum of 2 and 40 is 42.", true)
    );
    let outcome = kit.call("s__get-sum", json!({"a": "two"})).await;
    assert!(
        matches!(outcome, Err(ToolError::Unknown(said)) if said.text.contains("expected number"))
    );
    let image = kit
        .call("s__get-tiny-image", json!({}))
        .await
        .unwrap()
        .media;
    assert!(image[0].media_type == "image/png" && image[0].content.starts_with(b"\x89PNG"));

    let slow = kit.call(
        "s__trigger-long-running-operation",
        json!({"duration": 100, "steps": 1}),
    );
    assert!(
        tokio::time::timeout(Duration::from_millis(300), slow)
            .await
            .is_err()
    );
    assert_eq!(
        kit.text("s__echo", json!({"message": "né\n"})).await,
        "Echo: né\n"
    );
}

/// The server's process id.
async fn about(kit: &Kit, token: &str) -> String {
    let tools = kit.tools.tools().await.unwrap();
    let mut names = tools.iter().map(|tool| &tool.spec().name);
    let renamed = names.find(|name| name.starts_with("s__about_me_")).unwrap();
    let text = kit.text(renamed, json!({})).await;
    let (pid, rest) = text.split_once(' ').unwrap();
    assert_eq!(rest, format!("2026-07-28 {token}"));
    pid.to_owned()
}

#[tokio::test]
async fn the_reference_server_over_stdio() {
    try_reference_tools(&over_stdio(&reference("stdio"))).await;
}

#[tokio::test]
async fn the_reference_server_over_http_and_after_its_restart() {
    let port = free_port();
    let mut server = listen(&reference("streamableHttp"), port).await;
    let kit = over_http(port);
    try_reference_tools(&kit).await;
    server.kill().await.unwrap();
    let _server = listen(&reference("streamableHttp"), port).await;
    assert_eq!(
        kit.text("s__echo", json!({"message": "back"})).await,
        "Echo: back"
    );
}

#[tokio::test]
async fn the_stateless_revision_over_http() {
    let port = free_port();
    let mut server = listen(&[sdk(0), vec![port.to_string()]].concat(), port).await;
    let kit = over_http(port);
    about(&kit, "from-header").await;
    server.kill().await.unwrap();
    assert_has(
        &kit.failure("s__about_me", json!({})).await,
        "Nothing was done",
    );
}

#[tokio::test]
async fn a_dead_or_frozen_server_is_restarted_and_ends_with_its_tools() {
    let kit = over_stdio(&sdk(0));
    let first = about(&kit, "from-env").await;
    assert_eq!(about(&kit, "from-env").await, first);

    assert!(matches!(
        kit.call("s__die", json!({})).await,
        Err(ToolError::Unknown(_))
    ));
    let second = about(&kit, "from-env").await;
    assert_ne!(second, first);

    let file = kit.environment.path("frozen");
    tokio::select! {
        outcome = kit.call("s__freeze", json!({})) => panic!("it ended: {outcome:?}"),
        pid = pid_in(&file) => assert_eq!(pid.trim(), second),
    }
    let third = about(&kit, "from-env").await;
    assert_ne!(third, second);
    drop(kit);
    wait_for_end(&second).await;
    wait_for_end(&third).await;
}

#[tokio::test]
async fn a_large_catalogue_is_deferred_and_every_name_suits_every_provider() {
    let kit = over_stdio(&sdk(30));
    let tools = kit.tools.tools().await.unwrap();
    let valid = regex::Regex::new("^s__[A-Za-z0-9_-]{1,61}$").unwrap();
    let names: std::collections::BTreeSet<_> = tools.iter().map(|tool| &tool.spec().name).collect();
    assert_eq!(names.len(), 35);
    assert!(
        tools
            .iter()
            .all(|tool| tool.is_deferred() && valid.is_match(&tool.spec().name))
    );
    let long = names.iter().find(|name| name.contains("longlong")).unwrap();
    assert_eq!(kit.text(long, json!({})).await, "long".repeat(20));
}

#[tokio::test]
async fn a_server_that_cannot_start_says_why() {
    let failure =
        async |keys: &str| format!("{:#}", connect(keys).tools.probe().await.unwrap_err());
    assert_has(
        &failure("command = ['no-such-server']").await,
        "cannot start `no-such-server`",
    );
    assert_has(
        &failure("command = ['sh', '-c', 'echo TOKEN is missing >&2']").await,
        "TOKEN is missing",
    );
    let closed = failure(&format!(
        "url = 'http://127.0.0.1:{}/hidden-path'",
        free_port()
    ))
    .await;
    assert!(
        closed.contains("`s` is not available") && !closed.contains("hidden-path"),
        "{closed}"
    );
}

#[test]
fn effects_come_from_the_config() {
    let server: McpConfig =
        config("command = ['x']\neffect = 'read'\neffects = { 'orders.cancel' = 'once' }");
    let effects = ["s__list", "s__orders_cancel", "s__*"].map(|name| server.offer(name).effect);
    assert_eq!(
        effects,
        [SideEffect::Read, SideEffect::Once, SideEffect::Once]
    );
    for keys in ["", "command = ['x']\nurl = 'http://a.test'"] {
        let wrong: McpConfig = config(keys);
        assert_has(
            &complaints(|problems| wrong.check(problems)),
            "give `command` or `url`",
        );
    }
}
