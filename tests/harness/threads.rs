//! Runs that share a history.

use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::{Rig, assert_has, assert_has_all, call, text};
use crate::support::model::Answer;

const BY_CASE: &str = "thread = '{{ event.payload.case }}'";

/// The model holds its first answer until the token is cancelled.
async fn slow_at_first() -> (Rig, CancellationToken) {
    let release = CancellationToken::new();
    let gate = release.clone();
    let rig = Rig::new(move |seen| {
        let answer = Answer::text(format!("answer {}", seen.index));
        if seen.index == 0 {
            answer.after(gate.clone())
        } else {
            answer
        }
    });
    (rig.await, release)
}

#[tokio::test]
async fn a_thread_goes_in_order_and_keeps_its_history_to_itself() {
    let (rig, release) = slow_at_first().await;
    let daemon = rig.project(BY_CASE, "").serve().await;
    daemon
        .post("hook", json!({ "case": 1, "text": "first words" }))
        .await;
    rig.model.wait_for(1).await;
    let second = daemon
        .post("hook", json!({ "case": 1, "text": "second words" }))
        .await;
    daemon
        .ended(
            &daemon
                .post("hook", json!({ "case": 2, "text": "elsewhere" }))
                .await,
            "done",
        )
        .await;
    assert!(!rig.last().text.contains("words"));
    assert_eq!(daemon.run(&second).await["status"], "queued");

    release.cancel();
    daemon.ended(&second, "done").await;
    assert_has_all(
        &rig.last().text,
        &["first words", "answer 0", "second words"],
    );
}

#[tokio::test]
async fn on_new_steer_joins_the_run_under_way() {
    let (rig, release) = slow_at_first().await;
    let daemon = rig
        .project("thread = 'one'\non_new = 'steer'", "")
        .serve()
        .await;
    let first = daemon.task("first").await;
    rig.model.wait_for(1).await;
    assert_eq!(daemon.task("and also this").await, first);
    release.cancel();

    assert_eq!(daemon.ended(&first, "done").await["text"], "answer 1");
    assert_has(&rig.last().last, "and also this");
}

#[tokio::test]
async fn an_event_that_a_run_ends_without_hearing_gets_a_run_of_its_own() {
    let release = CancellationToken::new();
    let finish = Answer::call(
        "finish",
        json!({ "status": "skipped", "reason": "nothing" }),
    )
    .after(release.clone());
    let rig = Rig::script([finish, Answer::text("Heard.")]).await;
    let daemon = rig
        .project("thread = 'one'\non_new = 'steer'", "")
        .serve()
        .await;
    let first = daemon.task("first").await;
    rig.model.wait_for(1).await;
    daemon.task("late news").await;
    release.cancel();

    daemon.ended(&first, "skipped").await;
    assert_eq!(
        rig.ops.wait_for_kind("result", 1).await[0]["text"],
        "Heard."
    );
    assert_has(&rig.last().last, "late news");
}

#[tokio::test]
async fn on_new_replace_cancels_the_run_under_way() {
    let (rig, _release) = slow_at_first().await;
    let daemon = rig
        .project("thread = 'one'\non_new = 'replace'", "")
        .serve()
        .await;
    let first = daemon.task("first").await;
    rig.model.wait_for(1).await;
    let second = daemon.task("second").await;

    assert_has(
        text(&daemon.ended(&first, "cancelled").await["reason"]),
        &second,
    );
    daemon.ended(&second, "done").await;
}

#[tokio::test]
async fn distrust_stays_in_a_thread() {
    let rig = Rig::new(|seen| {
        if seen.last.starts_with("pay") {
            call("pay", 1)
        } else {
            Answer::text("Done.")
        }
    })
    .await;
    let daemon = rig
        .project(
            &format!("{BY_CASE}\ntrusted = 'event.payload.vip'"),
            "tools = ['pay']",
        )
        .serve()
        .await;
    daemon
        .post("hook", json!({ "case": 1, "text": "a stranger's words" }))
        .await;

    daemon
        .request_of(
            &daemon
                .post("hook", json!({ "case": 1, "text": "pay", "vip": true }))
                .await,
        )
        .await;
    daemon
        .ended(
            &daemon
                .post("hook", json!({ "case": 2, "text": "pay", "vip": true }))
                .await,
            "done",
        )
        .await;
}

#[tokio::test]
async fn requests_stay_small_in_a_long_thread_and_without_one() {
    for (trigger, most) in [("thread = 'one'", 14_000), ("", 1_000)] {
        let rig = Rig::new(|seen| {
            Answer::text(if seen.tools_allowed {
                "x".repeat(500)
            } else {
                "In short.".to_owned()
            })
        })
        .await;
        let daemon = rig
            .project(trigger, "")
            .with("models.default", "context = 4000")
            .serve()
            .await;
        for _ in 0..50 {
            daemon.task(&"y".repeat(500)).await;
        }
        rig.ops.wait_for_kind("result", 50).await;

        let longest = rig
            .model
            .requests()
            .iter()
            .map(|seen| seen.text.len())
            .max()
            .unwrap();
        assert!(longest < most, "{longest} bytes with {trigger:?}");
    }
}
