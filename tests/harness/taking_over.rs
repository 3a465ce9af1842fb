//! A person takes a thread over, answers its sender, and gives it back.

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{Rig, assert_has, assert_has_all, text};
use crate::support::model::Answer;
use crate::support::{Daemon, eventually};

const THREADED: &str = "thread = 'case'\nsender = '{{ event.payload.user or \"ann\" }}'";
const HANDS_OFF: &str = "tools = ['hand_off']\napprovers = ['ops']";

async fn rig() -> Rig {
    Rig::new(|seen| match seen.last.lines().next().unwrap_or_default() {
        "a lawyer" => Answer::call("hand_off", json!({ "reason": "a legal threat" })),
        "ask the helper" => {
            Answer::call("delegate", json!({ "agent": "helper", "task": "a lawyer" }))
        }
        line => Answer::text(format!("About {line}")),
    })
    .await
}

async fn notice_with(rig: &Rig, words: &str) -> Value {
    let has_them = |notice: &Value| text(&notice["text"]).contains(words);
    eventually(words, async || {
        rig.ops.of_kind("notice").into_iter().find(has_them)
    })
    .await
}

async fn held(daemon: &Daemon, id: &str) {
    let run = daemon.run_when(id, |run| run["status"] == "waiting").await;
    assert_has(text(&run["reason"]), "is paused");
}

#[track_caller]
fn assert_once_and_in_order(whole: &str, parts: &[&str]) {
    let place = |part: &&str| {
        assert_eq!(whole.matches(part).count(), 1, "{part} in {whole}");
        whole.find(part)
    };
    assert!(parts.iter().map(place).is_sorted(), "{parts:?} in {whole}");
}

#[tokio::test]
async fn the_agent_answers_only_what_a_person_has_not() {
    for on_new in ["queue", "steer"] {
        let rig = rig().await;
        let trigger = format!("{THREADED}\non_new = '{on_new}'");
        let mut daemon = rig.project(&trigger, HANDS_OFF).serve().await;
        daemon.ended(&daemon.task("my parcel").await, "done").await;
        let first = daemon.task("a lawyer").await;
        daemon.ended(&first, "done").await;
        let hand_over = notice_with(&rig, "a legal threat").await;
        assert_has_all(
            text(&hand_over["text"]),
            &[
                "\"my parcel\"",
                "About my parcel",
                &format!("reply {first}"),
            ],
        );

        let second = daemon.task("second message").await;
        held(&daemon, &second).await;
        let third = daemon.task("third message").await;
        notice_with(&rig, "second message").await;
        notice_with(&rig, "third message").await;
        let asked = rig.model.requests().len();
        daemon.json(&["reply", &first, "We will pay."]).await;
        assert_eq!(notice_with(&rig, "We will pay.").await["by"], "cli:tester");
        for id in [&second, &third] {
            let reason = &daemon.ended(id, "skipped").await["reason"];
            assert_eq!(reason, "cli:tester has answered it");
        }
        assert_eq!(daemon.cli(&["runs", "replay", &second]).await.code, 0);

        let fourth = daemon.task("fourth message").await;
        held(&daemon, &fourth).await;
        daemon.kill_and_restart().await;
        daemon.json(&["resume", "thread", &first]).await;
        daemon.ended(&fourth, "done").await;
        assert_eq!(rig.model.requests().len(), asked + 1, "{on_new}");
        let said = [
            "second message",
            "third message",
            "We will pay.",
            "fourth message",
        ];
        assert_once_and_in_order(&rig.last().text, &said);
        let shown = daemon.api(&format!("runs/{first}/conversation")).await;
        let speakers = shown
            .as_array()
            .unwrap()
            .iter()
            .map(|it| text(&it["speaker"]));
        assert_eq!(
            Vec::from_iter(speakers).join(" "),
            "sender agent sender agent sender sender person sender agent"
        );
    }
}

#[tokio::test]
async fn pausing_a_thread_takes_it_over_and_a_reply_is_sent_once() {
    let rig = rig().await;
    let daemon = rig.project(THREADED, HANDS_OFF).serve().await;
    let first = daemon.task("my parcel").await;
    daemon.ended(&first, "done").await;
    daemon.json(&["pause", "thread", &first]).await;
    let hand_over = notice_with(&rig, "has taken this conversation over").await;
    assert_has(text(&hand_over["text"]), "About my parcel");

    daemon.json(&["reply", &first, "It comes on Monday."]).await;
    for (words, why) in [("It comes on Monday.", "sent already"), (" ", "blank")] {
        assert_has(&daemon.cli(&["reply", &first, words]).await.stderr, why);
    }
    daemon.json(&["resume", "thread", &first]).await;
    daemon.ended(&daemon.task("thanks").await, "done").await;
    let said = ["About my parcel", "It comes on Monday.", "thanks"];
    assert_once_and_in_order(&rig.last().text, &said);
}

#[tokio::test]
async fn an_answer_that_was_being_written_waits_while_a_person_has_the_thread() {
    let gate = CancellationToken::new();
    let rig = Rig::script([Answer::text("No refund.").after(gate.clone())]).await;
    let daemon = rig.project(THREADED, HANDS_OFF).serve().await;
    let id = daemon.task("my parcel").await;
    rig.model.wait_for(1).await;
    daemon.json(&["pause", "thread", &id]).await;
    gate.cancel();
    held(&daemon, &id).await;
    assert_eq!(daemon.run(&id).await["text"], Value::Null);

    daemon.json(&["resume", "thread", &id]).await;
    assert_eq!(daemon.ended(&id, "done").await["text"], "No refund.");
}

#[tokio::test]
async fn a_reply_settles_nothing_that_another_sender_wrote() {
    let rig = rig().await;
    let daemon = rig.project(THREADED, HANDS_OFF).serve().await;
    let first = daemon.task("a lawyer").await;
    daemon.ended(&first, "done").await;
    let other = json!({ "user": "bob", "text": "my invoice" });
    let other = daemon.post("hook", other).await;
    held(&daemon, &other).await;

    daemon.json(&["reply", &first, "We will pay."]).await;
    daemon.json(&["resume", "thread", &first]).await;
    assert_eq!(
        daemon.ended(&other, "done").await["text"],
        "About my invoice"
    );
}

#[tokio::test]
async fn a_message_that_a_hook_blocks_stays_from_the_model_and_the_reply_does_not() {
    let rig = rig().await;
    let agent = format!("{HANDS_OFF}\nhooks.before_run = ['./screen']");
    let project = rig.project(THREADED, &agent);
    project.write_script("screen", "#!/bin/sh\ngrep -q forbidden && echo '{\"decision\":\"block\",\"reason\":\"no\"}'\nexit 0\n");
    let daemon = project.serve().await;
    let first = daemon.task("a lawyer").await;
    daemon.ended(&first, "done").await;
    let blocked = daemon.task("forbidden words").await;
    daemon.json(&["reply", &first, "We will pay."]).await;
    daemon.ended(&blocked, "skipped").await;

    daemon.json(&["resume", "thread", &first]).await;
    daemon.ended(&daemon.task("thanks").await, "done").await;
    assert_once_and_in_order(&rig.last().text, &["We will pay.", "thanks"]);
    assert!(!rig.last().text.contains("forbidden"));
}

#[tokio::test]
async fn a_reply_takes_back_a_draft_that_was_written_without_it() {
    let rig = rig().await;
    let trigger = format!("{THREADED}\ndeliver = [{{ channel = 'ops', ask = true }}]");
    let daemon = rig.project(&trigger, HANDS_OFF).serve().await;
    let id = daemon.task("my parcel").await;
    let draft = daemon.request_of(&id).await;
    daemon.json(&["reply", &id, "It comes on Monday."]).await;

    assert_has(&rig.model.wait_for(2).await[1].last, "It comes on Monday.");
    assert_eq!(daemon.cli(&["approve", text(&draft["id"])]).await.code, 1);
}

#[tokio::test]
async fn a_sub_agent_hands_over_the_whole_thread_and_its_parent_still_finishes() {
    let rig = rig().await;
    let agent = "delegates = ['helper']\napprovers = ['ops']\n\
        [agents.helper]\ninstructions = 'Help.'\ntools = ['hand_off']";
    let daemon = rig.project(THREADED, agent).serve().await;
    let first = daemon.task("ask the helper").await;
    daemon.ended(&first, "done").await;
    let hand_over = notice_with(&rig, "a legal threat").await;
    assert_has(text(&hand_over["text"]), &format!("resume thread {first}"));
    held(&daemon, &daemon.task("hello?").await).await;
}

#[tokio::test]
async fn a_reply_with_no_way_to_the_sender_is_refused() {
    let rig = rig().await;
    let daemon = rig.project("deliver = []", "").serve().await;
    let id = daemon.task("hello").await;
    let refused = daemon.cli(&["reply", &id, "Hello."]).await;
    assert_has(&refused.stderr, "leads back to this run's sender");
}

/// Its model refunds once the gate opens, unless it has been told of a person's reply.
async fn refunder(gate: &CancellationToken) -> Rig {
    let gate = gate.clone();
    Rig::new(move |seen| match seen.turn {
        0 if seen.tools.iter().any(|tool| tool == "delegate") => {
            Answer::call("delegate", json!({ "agent": "clerk", "task": "Refund." }))
        }
        0 if !seen.text.contains("by hand") => super::call("pay", 21).after(gate.clone()),
        _ => Answer::text("It is seen to."),
    })
    .await
}

#[tokio::test]
async fn a_take_over_holds_the_whole_task_and_what_it_had_decided_is_put_to_a_person() {
    let clerk = "[agents.clerk]\ninstructions = 'Refund.'\ntools = ['pay']";
    let flow = "[workflows.flow]\nsteps = [{ name = 'a', agent = 'clerk', prompt = 'Refund.' }]";
    for (trigger, agent) in [
        ("", "tools = ['pay']".to_owned()),
        ("", format!("delegates = ['clerk']\n{clerk}")),
        ("workflow = 'flow'", format!("{clerk}\n{flow}")),
    ] {
        let gate = CancellationToken::new();
        let rig = refunder(&gate).await;
        let trigger = format!("{THREADED}\ntrusted = true\n{trigger}");
        let daemon = rig.project(&trigger, &agent).serve().await;
        let id = daemon.task("Refund me.").await;
        let is_deciding = async || {
            rig.model
                .requests()
                .into_iter()
                .find(|it| it.tools.contains(&"pay".into()))
        };
        eventually("the clerk's model", is_deciding).await;
        daemon.json(&["pause", "thread", &id]).await;
        gate.cancel();
        let is_held = async |reason: &str| {
            let runs = daemon.api("runs").await;
            runs[0]["reason"].as_str()?.contains(reason).then_some(())
        };
        eventually("the payer to be held", async || is_held("is paused").await).await;
        daemon.json(&["reply", &id, "I refunded it by hand."]).await;
        let resumed = daemon.json(&["reply", &id, "resume"]).await;
        assert_eq!(resumed["channels"], json!([]));

        let open = async |kind: &str| {
            let first = daemon.api("approvals").await[0].clone();
            (first["kind"] == kind).then_some(first)
        };
        let request = eventually("a request", async || open("approval").await).await;
        assert_eq!(
            request["context"]["later"][0]["text"],
            "I refunded it by hand."
        );
        daemon.json(&["deny", text(&request["id"])]).await;
        if trigger.contains("flow") {
            let draft = eventually("a draft", async || open("draft").await).await;
            daemon.json(&["deny", text(&draft["id"])]).await;
            assert_has(
                text(&daemon.ended(&id, "done").await["reason"]),
                "dropped its draft",
            );
        }
        daemon.ended(&id, "done").await;
        assert!(rig.paths().is_empty(), "{agent}");
        assert_eq!(daemon.cli(&["runs", "replay", &id]).await.code, 0);
    }
}

#[tokio::test]
async fn an_approval_counts_only_if_nobody_has_written_between_it_and_the_call() {
    let rig = Rig::script([super::call("pay", 21), Answer::text("Done.")]).await;
    let daemon = rig.project(THREADED, "ask = ['pay']").serve().await;
    let id = daemon.task("Refund me.").await;
    let first = daemon.request_of(&id).await;
    daemon.json(&["reply", &id, "I will look into it."]).await;
    assert_eq!(daemon.cli(&["approve", text(&first["id"])]).await.code, 1);

    daemon.json(&["pause", "thread", &id]).await;
    let second = daemon.request_of(&id).await;
    daemon.json(&["approve", text(&second["id"])]).await;
    let is_held = |run: &Value| {
        run["reason"]
            .as_str()
            .is_some_and(|it| it.contains("is paused"))
    };
    daemon.run_when(&id, is_held).await;
    daemon.task("Never mind.").await;
    daemon.json(&["resume", "thread", &id]).await;
    let third = daemon.request_of(&id).await;
    assert_has(&third["context"]["later"].to_string(), "Never mind.");
    assert!(rig.paths().is_empty());
    daemon.json(&["approve", text(&third["id"])]).await;
    daemon.ended(&id, "done").await;
    assert_eq!(rig.paths(), ["/pay"]);
}
