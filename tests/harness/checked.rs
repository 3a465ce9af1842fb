//! A result counts only once it has passed its schema, check and reviewer.

use serde_json::json;

use super::{Rig, assert_has, assert_has_all, call, text};
use crate::support::model::Answer;

const SCHEMA: &str = "output = { type = 'object', required = ['total'], properties = { total = { type = 'number' } } }";
const REVIEWER: &str = "reviewer = 'judge'\n[agents.judge]\ninstructions = 'You judge.'";

fn verdict(approve: bool) -> Answer {
    Answer::text(json!({ "approve": approve, "feedback": "too much" }).to_string())
}

#[tokio::test]
async fn schema_errors_go_back_until_the_output_fits() {
    let rig = Rig::script(
        [
            "It is 3.",
            r#"{"total": "3"}"#,
            "```json\n{\"total\": 3}\n```",
        ]
        .map(Answer::text),
    )
    .await;
    let daemon = rig.serve(SCHEMA).await;
    daemon.task("go").await;

    assert_eq!(
        rig.ops.wait_for_kind("result", 1).await[0]["output"],
        json!({ "total": 3 })
    );
    assert_has_all(&rig.last().text, &["is not JSON", "at /total"]);
}

#[tokio::test]
async fn an_output_that_never_fits_fails_the_run() {
    let rig = Rig::script([Answer::text("{}")]).await;
    let daemon = rig.serve(SCHEMA).await;

    assert_has(
        text(&daemon.ended(&daemon.task("go").await, "failed").await["reason"]),
        "\"total\" is a required property",
    );
    assert_eq!(rig.model.requests().len(), 3);
}

#[tokio::test]
async fn a_failed_check_is_feedback_and_one_that_never_passes_fails_the_run() {
    let rig = Rig::new(|seen| {
        match seen.task.starts_with("mend") && seen.last.contains("No such file") {
            true => Answer::call("write_file", json!({ "path": "proof", "content": "here" })),
            false => Answer::text("All tests pass."),
        }
    })
    .await;
    let daemon = rig
        .serve("tools = ['write_file']\ncheck = ['cat', 'proof']")
        .await;

    daemon.ended(&daemon.task("mend").await, "done").await;
    assert_has(
        text(&daemon.ended(&daemon.task("claim").await, "failed").await["reason"]),
        "the check did not pass in 3 tries",
    );
}

#[tokio::test]
async fn a_reviewer_sees_the_evidence_and_one_without_a_verdict_has_not_approved() {
    let rig = Rig::new(
        |seen| match (seen.instructions.starts_with("You judge"), seen.turn) {
            (true, _) if seen.task.contains("mute") => Answer::text("Looks fine to me."),
            (true, _) => verdict(seen.task.contains("look({\"n\":1}) gave: /look ran")),
            (false, 0) => call("look", 1).saying("my private musings"),
            (false, _) => Answer::text("Done."),
        },
    )
    .await;
    let daemon = rig.serve(&format!("tools = ['look']\n{REVIEWER}")).await;

    daemon.ended(&daemon.task("go").await, "done").await;
    assert!(!rig.last().text.contains("musings"));
    assert_has(
        text(&daemon.ended(&daemon.task("mute").await, "failed").await["reason"]),
        "gave no verdict",
    );
}

#[tokio::test]
async fn a_reviewer_can_veto_a_named_call() {
    let rig = Rig::new(
        |seen| match (seen.instructions.starts_with("You judge"), seen.turn) {
            (true, _) => verdict(!seen.task.contains("call `pay` with {\"n\":900}")),
            (false, 0) => Answer::calls([900, 9].map(|n| ("pay", json!({ "n": n })))),
            (false, _) => Answer::text(seen.results.join("|")),
        },
    )
    .await;
    let daemon = rig
        .serve(&format!("tools = ['pay']\nreview = ['pay']\n{REVIEWER}"))
        .await;
    let run = daemon.ended(&daemon.task("go").await, "done").await;

    assert_has_all(
        text(&run["text"]),
        &["vetoed this call, and it did not run: too much|/pay ran"],
    );
    assert_eq!(
        rig.tool
            .received()
            .iter()
            .map(|call| call.json())
            .collect::<Vec<_>>(),
        [json!({ "n": 9 })]
    );
}

#[tokio::test]
async fn a_check_judges_the_answer_and_the_model_mends_it() {
    let answers = [
        "```json\n{\"total\": 120}\n```",
        "```json\n{\"total\": 119}\n```",
    ];
    let rig = Rig::script(answers.map(Answer::text)).await;
    let check = r#"check = ['sh', '-c', 'a=$(cat /dev/stdin); echo "I read $a."; test "$a" = "{\"total\": 119}"']"#;
    let daemon = rig.serve(&format!("{SCHEMA}\n{check}")).await;
    let id = daemon.task("go").await;

    assert_eq!(daemon.ended(&id, "done").await["output"]["total"], 119);
    assert_has(&rig.last().last, r#"I read {"total": 120}."#);
    daemon.json(&["runs", "replay", &id]).await;
}

#[tokio::test]
async fn a_check_gets_all_of_a_long_answer_and_need_not_read_it() {
    let rig = Rig::script([Answer::text("x".repeat(100_000)).usage(10, 10)]).await;
    for check in ["['true']", "['sh', '-c', 'test $(wc -c) = 100001']"] {
        let daemon = rig.serve(&format!("check = {check}")).await;
        daemon.ended(&daemon.task("go").await, "done").await;
    }
}

#[tokio::test]
async fn a_dry_run_runs_the_check_or_says_that_it_did_not() {
    let rig = Rig::script([Answer::text("Done.")]).await;
    for (agent, is_run) in [
        ("", true),
        ("tools = ['pay']", true),
        ("tools = ['write_file']", false),
        ("workspace = 'work'", false),
        ("sandbox = { writable = ['work'] }", false),
    ] {
        let project = rig.project("", &format!("check = ['false']\n{agent}"));
        project.write("work/file", "");
        project.write("event.json", r#"{"text": "go"}"#);
        let flags = ["run", "hook", "--event", "event.json", "--dry-run"];
        let ran = project.cli(&flags).await;

        assert_eq!(ran.code, i32::from(is_run), "{agent}: {ran:#?}");
        assert_eq!(
            ran.stdout.contains("not run, as this is a dry run"),
            !is_run
        );
        assert!(!ran.stdout.contains("passed"), "{agent}: {ran:#?}");
    }
}
