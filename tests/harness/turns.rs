//! What the loop makes of a model's turns.

use std::sync::Arc;

use axum::http::StatusCode;
use serde_json::json;
use tokio::sync::Barrier;

use super::{Rig, assert_has, assert_has_all, call, text};
use crate::support::model::Answer;
use crate::support::{Server, records};

#[tokio::test]
async fn a_result_is_delivered_as_the_run_s_object() {
    let rig = Rig::script([Answer::text("All good.").usage(120, 7).cached(100)]).await;
    let project = rig.project("", "").with(
        "models.default",
        "price = { input = 10, cached = 1, output = 100 }",
    );
    let daemon = project.serve().await;
    let id = daemon.task("go").await;

    let result = &rig.ops.wait_for_kind("result", 1).await[0];
    assert_eq!(
        (text(&result["id"]), text(&result["trigger"])),
        (&*id, "hook")
    );
    assert_eq!(
        (text(&result["status"]), text(&result["text"])),
        ("done", "All good.")
    );
    assert_eq!(
        result["usage"],
        json!({ "input_tokens": 120, "cached_tokens": 100, "output_tokens": 7, "usd": 0.001 })
    );
}

#[tokio::test]
async fn reads_run_side_by_side_and_other_calls_in_order() {
    let calls = ["look", "look", "look", "pay", "put", "pay"].map(|tool| (tool, json!({})));
    let all_reads = Arc::new(Barrier::new(3));
    let tool = Server::start(move |request| {
        let all_reads = all_reads.clone();
        async move {
            if request.uri.path() == "/look" {
                all_reads.wait().await;
            }
            "fine"
        }
    });
    let rig = Rig::script([Answer::calls(calls), Answer::text("Done.")])
        .await
        .with_tool(tool.await);
    let daemon = rig.serve("tools = ['look', 'put', 'pay']").await;
    let run = daemon.ended(&daemon.task("go").await, "done").await;

    assert_eq!(
        rig.paths(),
        ["/look", "/look", "/look", "/pay", "/put", "/pay"]
    );
    let journal = run["journal"].as_array().unwrap().iter();
    let steps: String = journal
        .filter_map(|record| text(&record["type"]).strip_prefix("call_")?.get(..1))
        .collect();
    assert_eq!(steps, "sssfffsfsfsf");
}

#[tokio::test]
async fn each_kind_of_bad_call_goes_back_as_advice() {
    let calls = [
        ("lookk", json!({})),
        ("pay", json!({})),
        ("look", json!({ "n": "one" })),
        ("look", json!({ "n": 1 })),
        ("slow", json!({})),
    ];
    let tool = Server::start(async |request| match request.uri.path() {
        "/slow" => std::future::pending().await,
        _ => (StatusCode::NOT_FOUND, "no such order"),
    });
    let rig = Rig::script([Answer::calls(calls), Answer::text("I gave up.")])
        .await
        .with_tool(tool.await);
    let slow = format!(
        "[tools.slow]\ntype = 'http'\nurl = '{}/slow'\ndescription = 'Slow.'\neffect = 'read'\ntimeout = '200ms'",
        rig.tool.url
    );
    let daemon = rig
        .serve(&format!("tools = ['look', 'slow']\n{slow}"))
        .await;
    daemon.ended(&daemon.task("go").await, "done").await;

    let advice = [
        "did you mean `look`?",
        "There is no tool `pay`",
        "at /n: \"one\" is not of type",
        "no such order",
        "timed out",
    ];
    rig.last()
        .results
        .iter()
        .zip(advice)
        .for_each(|(result, expected)| assert_has(result, expected));
    assert!(!rig.paths().contains(&"/pay".to_owned()));
}

#[tokio::test]
async fn a_call_that_was_cut_off_never_runs_and_fails_the_run_if_it_persists() {
    let rig = Rig::script([Answer::raw_call("pay", r#"{"n": 1, "note": "hel"#).at_limit()]).await;
    let daemon = rig.serve("tools = ['pay']").await;
    let run = daemon.ended(&daemon.task("go").await, "failed").await;

    assert_has(text(&run["reason"]), "cut off");
    assert_has(&rig.last().last, "make a smaller call");
    assert_eq!(
        (
            rig.model.requests().len(),
            rig.paths().len(),
            rig.model.refusals().len()
        ),
        (3, 0, 0)
    );
}

#[tokio::test]
async fn a_blank_answer_is_never_a_result() {
    let rig = Rig::new(|seen| {
        Answer::text(
            if seen.task.starts_with("mends") && seen.last.contains("blank") {
                "Here."
            } else {
                " \n"
            },
        )
    })
    .await;
    let daemon = rig.serve("").await;

    assert_eq!(
        daemon.ended(&daemon.task("mends").await, "done").await["text"],
        "Here."
    );
    assert_eq!(
        daemon.ended(&daemon.task("stays").await, "failed").await["reason"],
        "the answer was blank"
    );
    assert_has(
        text(&rig.ops.wait_for_kind("alert", 1).await[0]["text"]),
        "the answer was blank",
    );
}

#[tokio::test]
async fn finish_ends_a_run_skipped_in_silence_or_failed_with_an_alert() {
    let rig = Rig::new(|seen| {
        let status = seen.task.split_whitespace().next();
        Answer::calls([
            ("finish", json!({ "status": status, "reason": "so I say" })),
            ("pay", json!({})),
        ])
    })
    .await;
    let daemon = rig.serve("tools = ['pay']").await;
    for status in ["skipped", "failed"] {
        assert_eq!(
            daemon.ended(&daemon.task(status).await, status).await["reason"],
            "so I say"
        );
    }

    assert_has(
        text(&rig.ops.wait_for_kind("alert", 1).await[0]["text"]),
        "failed:\n\n> so I say",
    );
    assert_eq!((rig.ops.received().len(), rig.paths().len()), (1, 0));
}

#[tokio::test]
async fn oversize_events_and_results_are_cut_visibly_and_kept_whole_in_files() {
    let tool = Server::start(async |_| format!("START{}END", "r".repeat(900_000))).await;
    let rig = Rig::script([call("look", 1), Answer::text("Done.")])
        .await
        .with_tool(tool);
    let daemon = rig
        .project("", "tools = ['look']")
        .with("models.default", "context = 16000")
        .serve()
        .await;
    let id = daemon
        .task(&format!("FIRST{}LAST", "é".repeat(300_000)))
        .await;
    daemon.ended(&id, "done").await;

    let seen = rig.last();
    assert!(
        seen.text.len() < 30_000,
        "{} bytes were sent",
        seen.text.len()
    );
    assert_has_all(&seen.task, &["FIRST", "truncated", "LAST", "task.txt"]);
    assert_has_all(
        &seen.results[0],
        &["START", "truncated", "END", "result-1-0.txt"],
    );
    assert_eq!(
        daemon
            .read(&format!(
                "data/workspaces/{id}/.nightdesk/{id}/result-1-0.txt"
            ))
            .len(),
        900_008
    );
}

#[tokio::test]
async fn a_busy_model_is_waited_for_without_a_worker_and_a_refusal_is_not() {
    let rig = Rig::new(
        |seen| match (seen.task.split_whitespace().next().unwrap(), seen.index) {
            ("busy", 0) => Answer::status(429, "{}").header("retry-after", "3600"),
            ("wrong", _) => Answer::status(400, json!({ "error": { "message": "no such field" } })),
            _ => Answer::text("Done."),
        },
    )
    .await;
    let mut daemon = rig
        .project("", "")
        .with("daemon", "workers = 1")
        .serve()
        .await;
    let busy = daemon.task("busy").await;
    let waiting = daemon
        .run_when(&busy, |run| run["status"] == "waiting")
        .await;
    daemon.kill_and_restart().await;

    daemon.ended(&daemon.task("other").await, "done").await;
    assert_has(
        text(&daemon.ended(&daemon.task("wrong").await, "failed").await["reason"]),
        "no such field",
    );
    let failure = records(&waiting, "model_failed")[0];
    let [at, retry_at] =
        ["at", "retry_at"].map(|key| text(&failure[key]).parse::<jiff::Timestamp>().unwrap());
    assert!(retry_at.duration_since(at).as_secs() >= 3590);
    assert_eq!(daemon.run(&busy).await["status"], "waiting");
    assert_eq!(rig.model.requests().len(), 3);
}

#[tokio::test]
async fn deliver_entries_choose_and_word_what_is_sent() {
    let rig = Rig::new(|seen| {
        Answer::text(json!({ "urgent": seen.task.starts_with("fire") }).to_string())
    })
    .await;
    let deliver = "deliver = [{ channel = 'ops', when = 'run.output.urgent', text = 'Page: {{ event.payload.text }}' }]";
    let daemon = rig
        .project(deliver, "output = { type = 'object' }")
        .serve()
        .await;

    assert_eq!(
        daemon.ended(&daemon.task("drizzle").await, "done").await["deliveries"],
        json!([])
    );
    daemon.task("fire {{ 1 + 1 }}").await;
    assert_eq!(
        rig.ops.wait_for_kind("result", 1).await[0]["text"],
        "Page: fire {{ 1 + 1 }}"
    );
}
