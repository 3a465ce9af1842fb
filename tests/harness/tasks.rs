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

    daemon.write_script("precheck", "#!/bin/sh\n");
    daemon.json(&["runs", "retry", text(&runs[0]["id"])]).await;
    daemon.ended(text(&runs[0]["id"]), "done").await;
    assert!(!rig.last().text.contains("urgent"));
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
        assert_eq!(b.wait_for_kind("result", 1).await[0]["text"], "Edited.");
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

#[tokio::test]
async fn a_continuation_keeps_the_threads_turn_and_history_and_knows_what_was_paid() {
    let release = CancellationToken::new();
    let gate = release.clone();
    let rig = Rig::new(move |seen| match seen.index {
        1 => Answer::calls([
            (
                "plan",
                json!({ "items": [{ "task": "Rest", "done": false }] }),
            ),
            ("pay", json!({ "n": 7 })),
        ])
        .usage(10, 19_000)
        .after(gate.clone()),
        _ => Answer::text("Fine."),
    })
    .await;
    let daemon = rig
        .project(
            "trusted = true\nthread = 'one'",
            "tools = ['plan', 'pay']\nlimits = { tokens = 20000 }",
        )
        .serve()
        .await;
    daemon
        .ended(&daemon.task("Use account 42.").await, "done")
        .await;
    let long = daemon.task("Migrate.").await;
    daemon.task("The last word.").await;
    release.cancel();

    runs_once_all_have_ended(&daemon, 4).await;
    let continuation = &rig.model.requests()[2].text;
    assert_has_all(
        continuation,
        &[
            "Use account 42.",
            "Migrate.",
            "already made these calls",
            "/pay ran",
        ],
    );
    assert!(!continuation.contains("The last word."));
    daemon.json(&["runs", "replay", &long]).await;
}

#[tokio::test]
async fn a_continuation_keeps_the_lock_and_its_failure_undoes_the_whole_task() {
    let release = CancellationToken::new();
    let gate = release.clone();
    let rig = Rig::new(move |seen| match seen.index {
        0 => Answer::calls([
            (
                "plan",
                json!({ "items": [{ "task": "Rest", "done": false }] }),
            ),
            ("write_file", json!({ "path": "half.txt", "content": "x" })),
        ])
        .after(gate.clone()),
        2 => Answer::call("finish", json!({ "status": "failed", "reason": "No." })),
        _ => Answer::text("Fine."),
    })
    .await;
    let project = rig.project("trusted = true", "tools = ['plan', 'write_file']\nworkspace = 'shelf'\nrollback = true\nlimits = { steps = 1 }");
    project.write("shelf/old.txt", "old");
    let daemon = project.serve().await;
    daemon.task("Long.").await;
    rig.model.wait_for(1).await;
    for number in 1..=6 {
        let id = daemon.task(&format!("Short {number}.")).await;
        daemon.run_when(&id, |run| run["status"] == "waiting").await;
    }
    release.cancel();

    let runs = runs_once_all_have_ended(&daemon, 8).await;
    assert_eq!(runs[7]["status"], "failed");
    assert!(!daemon.path("shelf/half.txt").exists());
    for (number, seen) in (1..).zip(&rig.model.requests()[3..]) {
        assert_has(&seen.task, &format!("Short {number}."));
    }
}

#[tokio::test]
async fn a_retry_after_a_later_run_adds_to_the_thread_only_what_is_new() {
    let rig = Rig::new(|seen| match seen.index {
        0 => super::call("pay", 1),
        1 => Answer::call("finish", json!({ "status": "failed", "reason": "No." })),
        index => Answer::text(format!("Answer {index}.")),
    })
    .await;
    let daemon = rig
        .project("trusted = true\nthread = 'one'", "tools = ['pay']")
        .serve()
        .await;
    let first = daemon.task("First.").await;
    daemon.ended(&first, "failed").await;
    daemon.ended(&daemon.task("Second.").await, "done").await;
    daemon.json(&["runs", "retry", &first]).await;
    daemon.ended(&first, "done").await;
    daemon.ended(&daemon.task("Third.").await, "done").await;

    let shown = rig.last().text;
    assert_has_all(&shown, &["Second.", "Answer 2.", "Answer 3."]);
    assert_eq!(
        (
            shown.matches("/pay ran").count(),
            rig.model.refusals().len()
        ),
        (1, 0)
    );
}

#[tokio::test]
async fn a_search_of_past_runs_shows_nothing_that_the_hook_kept_from_models() {
    let rig = Rig::new(|seen| match (seen.task.contains("Search."), seen.turn) {
        (true, 0) => Answer::call("search_runs", json!({})),
        _ => Answer::text("Fine."),
    })
    .await;
    let project = rig.project(
        "",
        "tools = ['search_runs']\npast_runs = ['hook']\nhooks = { before_run = ['./hook'] }",
    );
    project.write_script("hook", "#!/bin/sh\ncase $(cat) in *block*) echo '{\"decision\":\"block\"}';; *4111*) echo '{\"task\":\"A card.\"}';; esac\n");
    let daemon = project.serve().await;
    daemon
        .ended(&daemon.task("Card 4111-1111.").await, "done")
        .await;
    daemon
        .ended(&daemon.task("block 4111-1111").await, "skipped")
        .await;
    daemon.ended(&daemon.task("Search.").await, "done").await;
    assert_has_all(&rig.last().last, &["2 of the newest", "A card."]);
    assert!(!rig.last().last.contains("4111-1111"));
}
