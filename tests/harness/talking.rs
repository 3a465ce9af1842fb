//! The tools with which an agent talks to people.

use serde_json::json;

use super::{Rig, assert_has, assert_has_all, call, text};
use crate::support::eventually;
use crate::support::model::Answer;

#[tokio::test]
async fn notify_reaches_the_deliver_channels_while_the_run_goes_on() {
    let rig = Rig::script([
        Answer::call(
            "notify",
            json!({ "text": "Half way ![x](https://example.com/x.png)" }),
        ),
        Answer::hang(),
    ])
    .await;
    let daemon = rig.project("", "tools = ['notify']").serve().await;
    let id = daemon.task("go").await;

    let notice = rig.ops.wait_for_kind("notice", 1).await.remove(0);
    assert!(
        text(&notice["text"]).starts_with("Half way") && !text(&notice["text"]).contains("!["),
        "{notice}"
    );
    assert_eq!(notice["run"], id);
}

#[tokio::test]
async fn a_question_waits_through_a_kill_for_its_answer() {
    let rig = Rig::script([
        Answer::call("ask_user", json!({ "question": "Which region?" })),
        Answer::text("Done."),
    ])
    .await;
    let mut daemon = rig.serve("tools = ['ask_user']\napprovers = ['ops']").await;
    let id = daemon.task("go").await;
    let question = rig.ops.wait_for_kind("question", 1).await.remove(0);
    assert_has(text(&question["text"]), "Which region?");
    daemon.kill_and_restart().await;

    assert_eq!(
        daemon.cli(&["approve", text(&question["id"])]).await.code,
        2
    );
    daemon.json(&["answer", text(&question["id"]), "EU"]).await;
    daemon.ended(&id, "done").await;
    assert_eq!(rig.last().results, ["EU"]);
}

#[tokio::test]
async fn a_hand_off_holds_the_thread_until_a_person_resumes_it() {
    let rig = Rig::script([
        Answer::call("hand_off", json!({ "reason": "a legal threat" })),
        Answer::text("Done."),
    ])
    .await;
    let daemon = rig
        .project(
            "thread = 'case'",
            "tools = ['hand_off']\napprovers = ['ops']",
        )
        .serve()
        .await;
    let first = daemon.task("one").await;
    daemon.ended(&first, "done").await;
    assert_has_all(
        text(&rig.ops.wait_for_kind("notice", 1).await[0]["text"]),
        &["a legal threat", &format!("resume thread {first}")],
    );

    let second = daemon.task("two").await;
    assert_has(
        text(
            &daemon
                .run_when(&second, |run| run["status"] == "waiting")
                .await["reason"],
        ),
        "is paused",
    );
    daemon.json(&["resume", "thread", &first]).await;
    daemon.ended(&second, "done").await;
}

#[tokio::test]
async fn follow_ups_share_the_history_and_stop_at_their_cap() {
    let rig = Rig::new(|seen| match seen.last.contains("(It is") {
        true => Answer::call(
            "follow_up",
            json!({ "after": "200ms", "note": "look again" }),
        ),
        false => Answer::text(seen.last.clone()),
    })
    .await;
    let daemon = rig
        .serve("tools = ['follow_up']\nlimits = { follow_ups = 2 }")
        .await;
    daemon.task("watch order 17").await;

    // Results may overtake each other, but their runs' ids are in order.
    let mut results = rig.ops.wait_for_kind("result", 3).await;
    results.sort_by_key(|result| result["id"].to_string());
    assert_has(text(&results[2]["text"]), "limit of 2 follow-ups");
    assert_has_all(&rig.last().text, &["watch order 17", "look again"]);
    assert_eq!(daemon.api("runs").await.as_array().unwrap().len(), 3);
}

#[tokio::test]
async fn a_follow_up_waits_for_the_run_that_set_it() {
    let release = tokio_util::sync::CancellationToken::new();
    let rig = Rig::script([
        Answer::call(
            "follow_up",
            json!({ "after": "200ms", "note": "look again" }),
        ),
        Answer::text("It has not shipped.").after(release.clone()),
        Answer::text("It has shipped."),
    ])
    .await;
    let daemon = rig.serve("tools = ['follow_up']").await;
    daemon.task("watch order 17").await;
    eventually("the follow-up to be due", async || {
        let runs = daemon.api("runs").await.to_string();
        runs.contains("the run that set it").then_some(())
    })
    .await;
    release.cancel();

    rig.ops.wait_for_kind("result", 2).await;
    assert_has_all(&rig.last().text, &["It has not shipped.", "look again"]);
}

#[tokio::test]
async fn a_steer_joins_at_the_next_checkpoint() {
    let release = tokio_util::sync::CancellationToken::new();
    let rig = Rig::script([
        call("look", 1).after(release.clone()),
        Answer::text("Done."),
    ])
    .await;
    let daemon = rig.serve("tools = ['look']").await;
    let id = daemon.task("go").await;
    rig.model.wait_for(1).await;
    daemon
        .json(&["runs", "steer", &id, "Answer in French."])
        .await;
    release.cancel();
    daemon.ended(&id, "done").await;

    assert_has(&rig.last().last, "Answer in French.");
    assert_eq!(
        (rig.last().results.len(), rig.model.refusals().len()),
        (1, 0)
    );
    assert_eq!(
        daemon.cli(&["runs", "steer", &id, "Too late."]).await.code,
        1
    );
}

#[tokio::test]
async fn a_cancel_ends_a_command_in_flight_and_sends_nothing() {
    let rig = Rig::script([Answer::call("nap", json!({}))]).await;
    let nap = "[tools.nap]\ntype = 'command'\ndescription = 'Naps.'\ntimeout = '1h'\ncommand = ['sh', '-c', 'echo $$ > pid.new; mv pid.new pid; exec sleep 3600']";
    let daemon = rig.serve(&format!("tools = ['nap']\n{nap}")).await;
    let id = daemon.task("go").await;
    let pid = eventually("the command", async || {
        std::fs::read_to_string(daemon.path("pid")).ok()
    })
    .await;
    daemon.json(&["runs", "cancel", &id]).await;

    let run = daemon.ended(&id, "cancelled").await;
    assert_eq!(
        (text(&run["reason"]), &run["deliveries"]),
        ("cli:tester cancelled it", &json!([]))
    );
    let is_alive = || {
        std::fs::read(format!("/proc/{}/cmdline", pid.trim())).is_ok_and(|line| !line.is_empty())
    };
    eventually("the command's end", async || (!is_alive()).then_some(())).await;
}
