//! What tools and runs do to each other: rollback, cancelling, crashes, windows and catalogues.

use std::fs;

use jiff::{Timestamp, ToSpan};
use serde_json::json;

use super::kit::{assert_has, wait_for_end};
use super::layers::{HOLD, Held, runaway};
use super::mcp::sdk;
use super::puppet::{Stage, assert_results, refund, results, shell};
use crate::support::Daemon;

async fn with_rollback(stage: &Stage) -> Daemon {
    let agent = "tools = ['shell', 'edit_file']\nworkspace = 'desk'\nrollback = true";
    let project = stage.project("trusted = true", agent);
    project.write("desk/plan", "old\n");
    project.serve().await
}

#[track_caller]
fn assert_as_it_was(daemon: &Daemon) {
    assert_eq!(daemon.read("desk/plan"), "old\n");
    assert_eq!(fs::read_dir(daemon.path("desk")).unwrap().count(), 1);
}

#[tokio::test]
async fn a_failed_run_is_rolled_back_and_a_good_one_is_kept() {
    let stage = Stage::new().await;
    let daemon = with_rollback(&stage).await;
    let edits = [
        json!(["edit_file", {"path": "plan", "old": "old", "new": "new"}]),
        shell("echo hi > made"),
    ];
    let give_up = json!(["finish", {"status": "failed", "reason": "stuck"}]);

    let failed = daemon.order(json!([edits[0], edits[1], give_up])).await;
    daemon.ended(&failed, "failed").await;
    assert_as_it_was(&daemon);
    let done = daemon.order(json!(edits)).await;
    daemon.ended(&done, "done").await;
    assert_eq!(daemon.read("desk/plan"), "new\n");

    for run in [failed, done] {
        let shown = daemon.cli(&["runs", "show", &run]).await.stdout;
        assert_has(
            &shown,
            "+++ b/made\n@@ -0,0 +1 @@\n+hi\n--- a/plan\n+++ b/plan\n@@ -1 +1 @@\n-old\n+new",
        );
    }
}

#[tokio::test]
async fn cancelling_ends_a_busy_command_before_the_rollback() {
    let stage = Stage::new().await;
    let daemon = with_rollback(&stage).await;
    let busy = format!("{HOLD}; while :; do echo more >> plan; done");
    let run = daemon.order(json!([shell(busy)])).await;
    let held = Held::at(&daemon.path("desk/held")).await;
    daemon.json(&["runs", "cancel", &run]).await;
    daemon.ended(&run, "cancelled").await;
    held.wait_for_end().await;
    assert_as_it_was(&daemon);
}

#[tokio::test]
async fn no_child_outlives_a_killed_daemon_and_the_snapshot_does() {
    let stage = Stage::new().await;
    let mut daemon = with_rollback(&stage).await;
    let give_up = json!(["finish", {"status": "failed", "reason": "lost track"}]);
    let run = daemon
        .order(json!([
            shell(format!("rm plan; {}; sleep 300", runaway())),
            give_up
        ]))
        .await;
    let held = Held::at(&daemon.path("desk/held")).await;
    daemon.kill().await;
    held.wait_for_end().await;

    daemon.start().await;
    assert_results(
        &results(&daemon.ended(&run, "failed").await)[..1],
        &["unknown: may or may not"],
    );
    assert_as_it_was(&daemon);
}

#[tokio::test]
async fn an_approved_call_waits_for_its_window() {
    let stage = Stage::new().await;
    let window = |from: i64| {
        let [from, to] = [from, from + 2].map(|hours| {
            (Timestamp::now() + hours.hours())
                .strftime("%H:%M")
                .to_string()
        });
        format!("window = {{ from = '{from}', to = '{to}' }}")
    };
    let closed = window(3);
    let mut daemon = stage
        .project("", "ask = ['refund']")
        .with("tools.refund", &closed)
        .serve()
        .await;
    let run = daemon.order(json!([refund(1)])).await;
    daemon.settle(&run, "approve").await;
    let waits = |run: &serde_json::Value| {
        run["status"] == "waiting" && run["reason"].to_string().contains("window")
    };
    daemon.run_when(&run, waits).await;
    daemon.kill_and_restart().await;
    daemon.run_when(&run, waits).await;
    assert!(stage.payments().is_empty());

    daemon.write(
        "agent.toml",
        daemon.read("agent.toml").replace(&closed, &window(-1)),
    );
    daemon.reload().await;
    daemon.ended(&run, "done").await;
    assert_eq!(stage.payments().len(), 1);
}

#[tokio::test]
async fn a_large_catalogue_is_searched_and_stays_behind_the_gate() {
    let stage = Stage::new().await;
    let agent = format!(
        "tools = ['shop__*']\nask = ['shop__stock_9']\n[mcp.shop]\ncommand = {:?}\neffect = 'read'\ntimeout = '8s'",
        sdk(40)
    );
    let mut daemon = stage.project("", &agent).serve().await;
    let using = |name: &str| json!(["use_tool", {"name": name, "arguments": {}}]);
    let find = json!(["find_tools", {"query": "goods in warehouse 17"}]);
    let steps = json!([
        find,
        using("shop__stock_17"),
        using("shop__stock_9"),
        using("refund"),
        using("shop__freeze")
    ]);
    let run = daemon.order(steps).await;
    assert_eq!(
        daemon.settle(&run, "approve").await["tool"],
        "shop__stock_9"
    );
    assert_results(
        &results(&daemon.ended(&run, "done").await),
        &[
            "worked: shop__stock_17",
            "worked: stock_17",
            "worked: stock_9",
            "failed: There is no tool",
            "failed: timed out",
        ],
    );
    assert_eq!(
        stage.model.requests()[0].tools,
        ["find_tools", "use_tool", "finish"]
    );

    let children = fs::read_dir(format!("/proc/{}/task", daemon.pid())).unwrap();
    let server: String = children
        .filter_map(|task| fs::read_to_string(task.ok()?.path().join("children")).ok())
        .collect();
    assert_eq!(server.split_whitespace().count(), 1);
    daemon.kill().await;
    wait_for_end(&server).await;
}

#[tokio::test]
async fn a_long_result_can_be_read_back_and_an_image_reaches_the_model() {
    let stage = Stage::new().await;
    let project = stage.project(
        "",
        "tools = ['shell', 'search', 'read_file']\nsandbox.readable = ['dot.png']",
    );
    project.write("dot.png", super::kit::sample("dot.png"));
    let daemon = project
        .with("models.default", "media = ['image']")
        .serve()
        .await;
    let got = daemon.perform(json!([
        shell("cp ../../../dot.png . && seq 200000"),
        ["search", {"pattern": "^123456$", "path": ".nightdesk"}],
        ["read_file", {"path": "dot.png"}],
    ]));
    let got = got.await;
    assert_results(
        &got,
        &[
            "worked: 200000\n",
            "worked: :123456:123456",
            "worked: image/png",
        ],
    );
    assert!(got[0].starts_with("worked: 1\n2\n") && !got[0].contains("123456"));
    assert!(stage.model.requests()[3].media[0].starts_with("data:image/png;base64,iVBOR"));
}
