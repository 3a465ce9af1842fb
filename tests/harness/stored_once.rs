//! An event and a thread's history are stored once, for as long as any run refers to them.

use serde_json::json;

use super::{Rig, assert_has, text};
use crate::support::model::Answer;
use crate::support::{Daemon, eventually};

async fn copies(daemon: &Daemon, passage: &str) -> usize {
    daemon.json(&["backup", "backup.json"]).await;
    let count = daemon.read("backup.json").matches(passage).count();
    std::fs::remove_file(daemon.path("backup.json")).unwrap();
    count
}

#[tokio::test]
async fn a_task_stores_its_events_text_once_and_shows_it_in_each_run() {
    let rig = Rig::new(|seen| match (seen.task.contains("Help."), seen.turn) {
        (false, 0) => Answer::call("delegate", json!({ "agent": "helper", "task": "Help." })),
        _ => Answer::text("Fine."),
    })
    .await;
    let daemon = rig
        .project("", "delegates = ['helper']\n[agents.helper]")
        .serve()
        .await;
    let words = format!(
        "{} the middle of the event {}",
        "A \"line\".\n".repeat(90),
        "é".repeat(900)
    );
    let run = daemon.ended(&daemon.task(&words).await, "done").await;

    assert_eq!(copies(&daemon, "the middle of the event").await, 1);
    assert_eq!(run["journal"][0]["task"], words);
    assert_has(text(&run["journal"][1]["opening"]["text"]), &words);
    let child = daemon.run(text(&run["children"][0]["id"])).await;
    assert_eq!(child["journal"][0]["event"], run["journal"][0]["event"]);
}

#[tokio::test]
async fn later_runs_of_a_thread_copy_nothing_of_its_history() {
    let rig = Rig::new(|seen| Answer::text(format!("answer {}.", seen.index))).await;
    let daemon = rig.project("thread = 'one'", "").serve().await;
    daemon.ended(&daemon.task("go").await, "done").await;
    daemon.outbox_settled().await;
    let at_first = copies(&daemon, "answer 0.").await;
    for _ in 0..5 {
        daemon.ended(&daemon.task("go on").await, "done").await;
    }
    assert_has(&rig.last().text, "answer 0.");
    assert_eq!(copies(&daemon, "answer 0.").await, at_first);
}

#[tokio::test]
async fn each_event_of_a_long_thread_stores_as_much_as_the_first_did() {
    let rig = Rig::new(|_| Answer::text("Fine.")).await;
    let daemon = rig.project("thread = 'one'", "").serve().await;
    let mut sizes = Vec::new();
    for _ in 0..4 {
        for _ in 0..19 {
            daemon.task("go on").await;
        }
        daemon.ended(&daemon.task("go on").await, "done").await;
        daemon.outbox_settled().await;
        daemon.json(&["backup", "backup.json"]).await;
        sizes.push(daemon.read("backup.json").len());
    }
    let (early, late) = (sizes[1] - sizes[0], sizes[3] - sizes[2]);
    assert!(late < early + early / 20, "{sizes:?}");
}

#[tokio::test]
async fn a_follow_up_has_its_event_after_the_first_run_is_pruned_and_then_nothing_stays() {
    let rig = Rig::new(|seen| match seen.index {
        0 => Answer::call("follow_up", json!({ "after": "1d", "note": "Look again." })),
        _ => Answer::text("Fine."),
    })
    .await;
    let daemon = rig
        .project("", "tools = ['follow_up']")
        .with("daemon", "retention = '1s'")
        .serve()
        .await;
    let first = daemon
        .post(
            "hook",
            json!({ "text": "go", "unused": "only in the event" }),
        )
        .await;
    let follow_up = eventually("the first run to be pruned", async || {
        match &daemon.api("runs").await.as_array()?[..] {
            [only] if only["id"] != first => Some(text(&only["id"]).to_owned()),
            _ => None,
        }
    })
    .await;
    assert_eq!(
        daemon.run(&follow_up).await["journal"][0]["event"]["payload"]["unused"],
        "only in the event"
    );

    daemon.json(&["runs", "cancel", &follow_up]).await;
    eventually("the event to go", async || {
        (copies(&daemon, "only in the event").await == 0).then_some(())
    })
    .await;
}
