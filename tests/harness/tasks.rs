//! The promises hold for all that one event sets off, and for events that join it.

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{Rig, assert_has, assert_has_all, text};
use crate::support::model::Answer;
use crate::support::{Daemon, Server, eventually, records};

const STEER: &str = "thread = 'one'\non_new = 'steer'";

async fn runs_once_all_have_ended(daemon: &Daemon, count: usize) -> Vec<Value> {
    eventually("the runs to end", async || {
        let mut runs = daemon.api("runs?limit=100").await.as_array()?.clone();
        runs.reverse();
        (runs.len() == count && runs.iter().all(|run| run["ended"].is_string())).then_some(runs)
    })
    .await
}

#[tokio::test]
async fn the_hook_sees_each_event_that_joins_and_one_that_it_blocks_gets_a_run_that_says_so() {
    for joining in [STEER, "debounce = '2s'"] {
        let release = CancellationToken::new();
        let rig = Rig::script([Answer::text("Fine.").after(release.clone())]).await;
        let project = rig.project(joining, "hooks = { before_run = ['./hook'] }");
        project.write_script("hook", "#!/bin/sh\ngrep -q forbidden && echo '{\"decision\":\"block\",\"reason\":\"no\"}'\nexit 0\n");
        let daemon = project.serve().await;
        let first = daemon.task("harmless").await;
        assert_eq!(daemon.task("forbidden").await, first);
        assert_eq!(daemon.task("also harmless").await, first);
        release.cancel();

        let runs = runs_once_all_have_ended(&daemon, 2).await;
        assert_eq!(
            (&runs[0]["status"], &runs[1]["status"]),
            (&json!("done"), &json!("skipped"))
        );
        assert_has(text(&runs[1]["reason"]), "the before_run hook blocked it");
        assert_has(&rig.last().text, "also harmless");
        assert!(
            rig.model
                .requests()
                .iter()
                .all(|seen| !seen.text.contains("forbidden"))
        );
        daemon.json(&["runs", "replay", &first]).await;
    }
}

#[tokio::test]
async fn each_event_of_a_burst_has_its_own_precheck_and_only_one() {
    let rig = Rig::script([Answer::text("Fine.")]).await;
    let project = rig.project("debounce = '2s'\nprecheck = ['./precheck']", "");
    project.write_script("precheck", "#!/bin/sh\necho >>calls\nexec grep -q urgent\n");
    let daemon = project.serve().await;
    for words in ["idle", "urgent", "still idle"] {
        daemon.task(words).await;
    }

    let runs = runs_once_all_have_ended(&daemon, 3).await;
    assert_eq!(
        Vec::from_iter(runs.iter().map(|run| text(&run["status"]))),
        ["skipped", "skipped", "done"]
    );
    assert_has(&rig.last().text, "urgent");
    assert!(!rig.last().text.contains("idle"));
    assert_eq!(daemon.read("calls").lines().count(), 3);
}

#[tokio::test]
async fn failures_of_one_kind_share_an_alert_whatever_their_words() {
    let rig = Rig::new(|seen| {
        let reason = format!("{} was not found", seen.task.lines().next().unwrap());
        Answer::call("finish", json!({ "status": "failed", "reason": reason }))
    })
    .await;
    let daemon = rig
        .project("", "")
        .with("daemon", "alert_window = '1h'")
        .serve()
        .await;
    for order in ["abc-def", "fed-cba", "aaa-bbb"] {
        daemon.ended(&daemon.task(order).await, "failed").await;
        rig.ops.wait_for_kind("alert", 1).await;
    }
    daemon.ended(&daemon.task("last").await, "failed").await;
    let alerts = daemon.api("outbox").await;
    assert_eq!(alerts.as_array().unwrap().len(), 1, "{alerts:#}");
}

#[tokio::test]
async fn an_approved_draft_goes_to_the_channel_that_was_shown_or_nowhere() {
    let (before, swapped) = (
        "[{ channel = 'a', ask = true }, 'b']",
        "['b', { channel = 'a', ask = true }]",
    );
    for (after, is_sent) in [(swapped, true), ("['b', 'a']", true), ("['b']", false)] {
        let (rig, a, b) = (
            Rig::script([Answer::text("Draft.")]).await,
            Server::answering("").await,
            Server::answering("").await,
        );
        let channels = format!(
            "[channels.a]\ntype = 'webhook'\nurl = '{}'\n[channels.b]\ntype = 'webhook'\nurl = '{}'",
            a.url, b.url
        );
        let daemon = rig
            .project(&format!("deliver = {before}"), &channels)
            .serve()
            .await;
        let id = daemon.task("go").await;
        let request = daemon.request_of(&id).await;
        let mut config: toml::Table = daemon.read("agent.toml").parse().unwrap();
        config["triggers"]["hook"]["deliver"] = after.parse().unwrap();
        daemon.write("agent.toml", config.to_string());
        daemon.reload().await;
        daemon
            .json(&["answer", text(&request["id"]), "Edited."])
            .await;

        let run = daemon.ended(&id, "done").await;
        assert_eq!(b.wait_for_kind("result", 1).await[0]["text"], "Draft.");
        if is_sent {
            assert_eq!(a.wait_for_kind("result", 1).await[0]["text"], "Edited.");
        } else {
            assert_has(
                text(&rig.ops.wait_for_kind("alert", 2).await[1]["text"]),
                "approved and not sent",
            );
            assert_eq!(
                (
                    records(&run, "left_out")[0]["text"].clone(),
                    a.received().len()
                ),
                (json!("Edited."), 0)
            );
        }
    }
}

const CROSSED: &str = "lock = 'x'\ndelegates = ['needs_y']\n\
    [triggers.other]\ntype = 'webhook'\nverify = 'none'\nagent = 'holds_y'\n\
    [agents.holds_y]\nlock = 'y'\ndelegates = ['needs_x']\n\
    [agents.needs_y]\nlock = 'y'\n[agents.needs_x]\nlock = 'x'";

#[tokio::test]
async fn check_refuses_locks_that_could_wait_for_each_other() {
    let rig = Rig::script([Answer::text("Fine.")]).await;
    let refused = rig.project("", CROSSED).cli(&["check"]).await;
    assert_eq!(refused.code, 2, "{refused:#?}");
    assert_has_all(
        &refused.stderr,
        &["agents.worker.lock", "agents.holds_y.lock", "for ever"],
    );

    let in_one_order = CROSSED.replace(
        "[agents.needs_x]\nlock = 'x'",
        "[agents.needs_x]\nlock = 'y'",
    );
    assert_eq!(rig.project("", &in_one_order).cli(&["check"]).await.code, 0);
}

#[tokio::test]
async fn a_dead_delivery_can_be_dropped_and_its_run_is_then_pruned() {
    let (rig, gone) = (
        Rig::script([Answer::text("Fine.")]).await,
        Server::start(async |_| reqwest::StatusCode::GONE).await,
    );
    let channel = format!("[channels.gone]\ntype = 'webhook'\nurl = '{}'", gone.url);
    let daemon = rig
        .project("deliver = ['gone']", &channel)
        .with("daemon", "retention = '1s'")
        .serve()
        .await;
    let id = daemon.task("go").await;
    let run = daemon
        .run_when(&id, |run| run["deliveries"][0]["state"] == "dead")
        .await;
    let delivery = text(&run["deliveries"][0]["id"]);

    assert_eq!(
        daemon.json(&["outbox", "drop", delivery]).await[0]["state"],
        "dropped"
    );
    assert_eq!(daemon.api("status").await["dead_deliveries"], 0);
    assert_ne!(daemon.cli(&["outbox", "drop", delivery]).await.code, 0);
    eventually("the run to be pruned", async || {
        (daemon.api("runs").await == json!([])).then_some(())
    })
    .await;
}
