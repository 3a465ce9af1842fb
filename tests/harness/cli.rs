//! The command line, with a daemon and without.

use serde_json::json;

use super::{Rig, assert_has, assert_has_all, call, text};
use crate::support::eventually;
use crate::support::model::Answer;

const RUN: [&str; 4] = ["run", "hook", "--event", "event.json"];

#[tokio::test]
async fn run_shows_each_step_and_its_exit_status_tells_the_outcome() {
    let rig = Rig::new(|seen| match (seen.task.starts_with("fail"), seen.turn) {
        (true, _) => Answer::call("finish", json!({ "status": "failed", "reason": "no luck" })),
        (_, 0) => call("look", 1),
        _ => Answer::text("Red \u{1b}[31m alert."),
    })
    .await;
    let mut daemon = rig
        .project(
            "when = 'event.payload.text != \"ignore\"'",
            "tools = ['look']",
        )
        .serve()
        .await;
    for has_daemon in [true, false] {
        if !has_daemon {
            daemon.stop().await;
        }
        let cases = [
            ("go", 0, "-> look {\"n\":1}"),
            ("go", 0, "Red \u{fffd}[31m alert."),
            ("fail", 1, "failed (no luck)"),
            ("ignore", 0, "`when` is false"),
        ];
        for (task, code, shown) in cases {
            daemon.write(
                "event.json",
                format!("\u{feff}{}\r\n", json!({ "text": task })),
            );
            let ran = daemon.cli(&RUN).await;
            assert_eq!(ran.code, code, "{ran:#?}");
            assert_has(&ran.stdout, shown);
        }
    }
    assert_eq!(rig.ops.of_kind("result").len(), 4);
}

#[tokio::test]
async fn without_a_daemon_run_leaves_other_runs_alone_and_stops_at_an_approval() {
    let rig = Rig::script([call("pay", 1), Answer::text("Done.")]).await;
    let mut daemon = rig.serve("ask = ['pay']").await;
    daemon.json(&["pause", "hook"]).await;
    let other = daemon.task("other").await;
    daemon.stop().await;
    daemon.json(&["resume", "hook"]).await;
    daemon.write("event.json", r#"{"text": "mine"}"#);
    let ran = daemon.cli(&RUN).await;

    assert_eq!(ran.code, 1);
    assert_has_all(&ran.stdout, &["waits for approval", "nightdesk serve"]);
    assert_eq!(
        daemon.json(&["runs", "show", &other]).await["status"],
        "queued"
    );
    assert_eq!(rig.model.requests().len(), 1);
}

#[tokio::test]
async fn a_dry_run_reads_but_changes_and_delivers_nothing() {
    let calls = ["look", "put", "pay"].map(|tool| (tool, json!({})));
    let rig = Rig::script([
        Answer::calls(calls),
        Answer::call("notify", json!({ "text": "hi" })),
        Answer::text("Done."),
    ])
    .await;
    let project = rig.project("", "tools = ['look', 'put', 'notify']\nask = ['pay']");
    project.write("event.json", r#"{"text": "go"}"#);
    let run = project.json(&[&RUN[..], &["--dry-run"]].concat()).await;

    assert_eq!(
        (text(&run["status"]), &run["deliveries"]),
        ("done", &json!([]))
    );
    assert_eq!(rig.paths(), ["/look"]);
}

#[tokio::test]
async fn runs_list_filters_and_watch_follows_to_the_end() {
    let release = tokio_util::sync::CancellationToken::new();
    let gate = release.clone();
    let rig = Rig::new(move |seen| match seen.task.starts_with("slow") {
        true => Answer::text("At last.").after(gate.clone()),
        false => Answer::text("Done."),
    })
    .await;
    let daemon = rig.serve("").await;
    let quick = daemon.task("quick").await;
    daemon.ended(&quick, "done").await;
    let slow = daemon.task("slow").await;
    let ids = async |filter: &[&str]| -> Vec<String> {
        let runs = daemon.json(&[&["runs", "list"], filter].concat()).await;
        runs.as_array()
            .unwrap()
            .iter()
            .map(|run| text(&run["id"]).to_owned())
            .collect()
    };

    assert_eq!(ids(&[]).await, [&*slow, &*quick]);
    assert_eq!(ids(&["--status", "done"]).await, [&*quick]);
    assert_eq!(ids(&["--limit", "1", "--trigger", "hook"]).await, [&*slow]);
    assert!(ids(&["--trigger", "other"]).await.is_empty());
    assert_has_all(
        &daemon.cli(&["runs", "list"]).await.stdout,
        &["STATUS", &quick, "quick"],
    );

    let arguments = ["runs", "watch", &slow];
    let (watched, ()) = tokio::join!(daemon.cli(&arguments), async { release.cancel() });
    assert_has_all(
        &watched.stdout,
        &["event ", "At last.", "Status: done", "sent"],
    );
}

#[tokio::test]
async fn wrong_usage_exits_with_two_and_a_missing_thing_with_one() {
    let project = Rig::script([Answer::text("Unused.")]).await.project("", "");
    let cases: [(&[&str], _, _); 6] = [
        (&["run", "hok"], 2, "did you mean `hook`?"),
        (
            &["run", "hook", "--event", "none.json"],
            2,
            "cannot read none.json",
        ),
        (&["runs", "show", "17"], 2, "not a run id"),
        (&["status", "--config", "none.toml"], 2, "nightdesk init"),
        (
            &["runs", "show", "01ARZ3NDEKTSV4RRFFQ69G5FAV"],
            1,
            "there is no run",
        ),
        (
            &["approve", "a/b?c"],
            1,
            "nothing waits under the id `a/b?c`",
        ),
    ];
    for (arguments, code, message) in cases {
        let finished = project.cli(arguments).await;
        assert_eq!(finished.code, code, "{finished:#?}");
        assert_has(&finished.stderr, message);
    }
}

#[tokio::test]
async fn a_second_daemon_is_refused_and_a_deep_data_dir_still_has_its_socket() {
    let rig = Rig::script([Answer::text("Unused.")]).await;
    let daemon = rig
        .project("", "")
        .with("daemon", &format!("data_dir = '{}'", "deep/".repeat(30)))
        .serve()
        .await;

    assert_has(
        &daemon.cli(&["status"]).await.stdout,
        &daemon.url["http://".len()..],
    );
    assert_has(
        &daemon.cli(&["serve"]).await.stderr,
        "another nightdesk process",
    );
}

#[tokio::test]
async fn the_log_can_be_json() {
    let rig = Rig::script([Answer::text("Done.")]).await;
    let daemon = rig
        .project("", "")
        .env("NIGHTDESK_LOG_FORMAT", "json")
        .serve()
        .await;
    let id = daemon.task("go").await;

    let line = eventually("the line", async || {
        daemon
            .log()
            .lines()
            .find(|line| line.contains("run ended"))
            .map(str::to_owned)
    })
    .await;
    let line: serde_json::Value = line.parse().unwrap();
    assert_eq!((text(&line["run"]), text(&line["status"])), (&*id, "done"));
}

#[tokio::test]
async fn retention_removes_an_ended_run_and_its_workspace() {
    let rig = Rig::script([
        Answer::call("write_file", json!({ "path": "note", "content": "x" })),
        Answer::text("Done."),
    ])
    .await;
    let daemon = rig
        .project("", "tools = ['write_file']")
        .with("daemon", "retention = '1s'")
        .serve()
        .await;
    daemon.task("go").await;
    rig.ops.wait_for(1).await;

    let is_empty = || {
        std::fs::read_dir(daemon.path("data/workspaces"))
            .unwrap()
            .next()
            .is_none()
    };
    eventually("the pruning", async || {
        (daemon.api("runs").await == json!([]) && is_empty()).then_some(())
    })
    .await;
}
