//! `feedback export`, and examples in an eval.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;

use super::{DRAFTS, clerk, corrections, decide, done, rig, teach};
use crate::harness::{Rig, assert_has, call, text};
use crate::support::model::Answer;

#[tokio::test]
async fn exported_cases_fail_until_the_agent_does_what_was_wanted() {
    let has_learnt = Arc::new(AtomicBool::new(false));
    let learnt = has_learnt.clone();
    let rig = Rig::new(move |seen| match seen.last.lines().next() {
        Some("the sum") if learnt.load(Ordering::SeqCst) => Answer::text("42"),
        Some("the sum") => Answer::text("-42"),
        _ if !learnt.load(Ordering::SeqCst) => clerk(seen),
        Some("pay 500") => Answer::text("That is too much."),
        Some("pay 50") => call("pay", 40),
        Some("my invoice") => Answer::text("Billing"),
        _ => clerk(seen),
    })
    .await;
    let daemon = rig.serve("ask = ['pay']").await;
    decide(&daemon, "pay 500", "deny", &[]).await;
    decide(&daemon, "pay 50", "approve", &["--set", "n=40"]).await;
    let run = done(&daemon, "ann", "my invoice").await;
    daemon
        .json(&["feedback", &run, "bad", "--answer", "billing"])
        .await;
    let run = done(&daemon, "ann", "the sum").await;
    daemon
        .json(&["feedback", &run, "bad", "--answer", "42"])
        .await;
    daemon.json(&["feedback", "export", "--to", "cases"]).await;

    let before = daemon.cli(&["eval", "cases"]).await;
    assert_eq!(
        (before.code, before.stdout.matches("FAILED\n").count()),
        (1, 4),
        "{before:#?}"
    );
    has_learnt.store(true, Ordering::SeqCst);
    let after = daemon.cli(&["eval", "cases"]).await;
    assert_eq!(after.code, 0, "{after:#?}");
}

#[tokio::test]
async fn sentences_are_left_to_a_judge_and_a_waiting_run_makes_no_case_yet() {
    let rig = rig().await;
    let daemon = rig.project(DRAFTS, "ask = ['pay']").serve().await;
    decide(
        &daemon,
        "hours",
        "answer",
        &["We are open from nine to five."],
    )
    .await;
    decide(&daemon, "jokes", "deny", &["Not our job."]).await;
    let run = daemon.task("pay 5").await;
    daemon
        .json(&["deny", text(&daemon.request_of(&run).await["id"])])
        .await;
    daemon.request_of(&run).await;

    let kept = corrections(&daemon).await;
    let cases = daemon.json(&["feedback", "export"]).await;
    let rubric = |index: usize| text(&cases[text(&kept[index]["id"])]["expect"]["rubric"]);
    assert_has(rubric(0), "We are open from nine to five.");
    assert_has(rubric(1), "About jokes\n\nThe person's note:\nNot our job.");
    assert_eq!(cases.as_object().unwrap().len(), 2);
    assert_has(
        &daemon.cli(&["feedback", "export"]).await.stderr,
        "its run has not ended yet",
    );
}

#[tokio::test]
async fn a_case_is_shown_every_example_but_its_own() {
    let rig = rig().await;
    let daemon = rig.serve("examples = 5").await;
    let own = teach(&daemon, "ann", "stolen card", "fraud").await;
    daemon
        .json(&["feedback", "mark", &own, "--task", "a card was stolen"])
        .await;
    daemon
        .json(&["feedback", "export", "--to", "own.jsonl"])
        .await;
    teach(&daemon, "bob", "new card", "delivery").await;
    let same_words =
        json!({ "trigger": "hook", "event": { "payload": { "text": "stolen card" } } });
    daemon.write("written.yaml", same_words.to_string());

    for cases in ["own.jsonl", "written.yaml"] {
        let asked = rig.model.requests().len();
        daemon.cli(&["eval", cases, "--ablate", "examples"]).await;
        let [with, without] = &rig.model.requests()[asked..] else {
            panic!("{cases} was not tried twice");
        };
        assert_has(&with.text, "new card -> delivery");
        assert!(!with.text.contains("fraud") && !without.text.contains("delivery"));
    }
}
