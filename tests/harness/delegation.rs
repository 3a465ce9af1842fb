//! Sub-agents.

use serde_json::json;

use super::{Rig, assert_has, call, example, text};
use crate::support::model::{Answer, FakeModel, Protocol, Seen};
use crate::support::{eventually, records};

const TEAM: &str =
    "delegates = ['helper']\n[agents.helper]\ninstructions = 'You help.'\ntools = ['look', 'pay']";

fn delegate<const N: usize>(agent: &str, tasks: [&str; N]) -> Answer {
    Answer::calls(tasks.map(|task| ("delegate", json!({ "agent": agent, "task": task }))))
}

/// The head gives out two tasks and joins the answers.
async fn team(helper: impl Fn(&Seen) -> Answer + Send + Sync + 'static) -> Rig {
    Rig::new(
        move |seen| match (seen.instructions.starts_with("You help"), seen.turn) {
            (true, _) => helper(seen),
            (false, 0) => delegate("helper", ["north", "south"]),
            (false, _) => Answer::text(seen.results.join(" + ")).usage(10, 1),
        },
    )
    .await
}

#[tokio::test]
async fn with_one_worker_only_the_children_s_answers_come_back() {
    let rig = team(|seen| {
        if seen.turn == 0 {
            call("look", 1)
        } else {
            Answer::text(&seen.task[..5])
        }
    })
    .await;
    let daemon = rig
        .project("", TEAM)
        .with("daemon", "workers = 1")
        .serve()
        .await;
    let run = daemon
        .ended(&daemon.task("the head's own task").await, "done")
        .await;

    assert_eq!(run["text"], "north + south");
    assert!(!rig.last().text.contains("/look ran"));
    assert!(rig.model.requests().iter().all(|seen| seen.instructions.starts_with("You help") != seen.text.contains("own task")));
    assert_eq!(daemon.api("outbox").await.as_array().unwrap().len(), 1);
}

#[tokio::test]
async fn children_run_side_by_side_and_are_cancelled_with_their_parent() {
    let rig = team(|_| Answer::hang()).await;
    let mut daemon = rig.serve(TEAM).await;
    let id = daemon.task("go").await;
    rig.model.wait_for(3).await;
    daemon.kill_and_restart().await;
    rig.model.wait_for(5).await;
    daemon.json(&["runs", "cancel", &id]).await;

    let run = daemon.ended(&id, "cancelled").await;
    assert_eq!(run["children"].as_array().unwrap().len(), 2);
    for child in run["children"].as_array().unwrap() {
        daemon.ended(text(&child["id"]), "cancelled").await;
    }
}

#[tokio::test]
async fn children_inherit_distrust() {
    let rig = team(|_| call("pay", 1)).await;
    let daemon = rig.project("", TEAM).serve().await;
    daemon.task("go").await;

    let request = eventually("a request", async || {
        daemon.api("approvals").await.get(0).cloned()
    })
    .await;
    assert_eq!((text(&request["agent"]), rig.paths().len()), ("helper", 0));
}

#[tokio::test]
async fn children_cannot_spend_more_than_their_parent_has() {
    let rig = team(|seen| call("look", seen.turn).usage(10, 1000)).await;
    let project = rig.project("", &format!("limits = {{ usd = 5 }}\n{TEAM}"));
    let daemon = project
        .with(
            "models.default",
            "max_output = 1000\nprice = { input = 0, output = 1000 }",
        )
        .serve()
        .await;
    let id = daemon.task("go").await;
    let run = daemon.run_when(&id, |run| run["ended"].is_string()).await;

    let spent = run["usage"]["usd"].as_f64().unwrap();
    assert!((4.0..=5.0).contains(&spent), "{spent}");
    assert_has(
        text(&records(&run, "returned")[0]["ending"]["reason"]),
        "dollar limit",
    );
}

#[tokio::test]
async fn depth_is_capped_and_only_listed_agents_can_be_named() {
    let rig = Rig::new(|seen| match seen.turn {
        0 => Answer::calls([
            ("delegate", json!({ "agent": "other", "task": "x" })),
            ("delegate", json!({ "agent": "worker", "task": "deeper" })),
        ]),
        _ => Answer::text(seen.results.join("|")),
    })
    .await;
    let daemon = rig.serve("delegates = ['worker']\n[agents.other]").await;
    let run = daemon.ended(&daemon.task("go").await, "done").await;

    assert_has(text(&run["text"]), "cannot be nested any deeper");
    let runs = daemon.api("runs").await;
    assert_eq!(
        runs.as_array()
            .unwrap()
            .iter()
            .map(|run| text(&run["agent"]))
            .collect::<Vec<_>>(),
        ["worker"; 4]
    );
}

fn research_team(seen: &Seen) -> Answer {
    match (
        seen.instructions.split_whitespace().nth(1).unwrap(),
        seen.turn,
    ) {
        ("research", 0) => Answer::call(
            "search_knowledge",
            json!({ "query": seen.task.lines().next() }),
        ),
        ("research", _) => Answer::text(seen.results[0].clone()),
        ("check", _) if seen.task.contains("Its result:\nSee ") => {
            Answer::text(r#"{"approve": true, "feedback": ""}"#)
        }
        ("check", _) => Answer::text(r#"{"approve": false, "feedback": "Name your sources."}"#),
        (_, 0) => delegate("researcher", ["sled daemons", "PostgreSQL daemons"]),
        (_, 1) => Answer::text("Take PostgreSQL."),
        _ => Answer::text(format!("See {}", seen.results.join("\n"))),
    }
}

#[tokio::test]
async fn the_research_example_joins_parallel_findings_and_passes_review() {
    let model = FakeModel::start(Protocol::Chat, research_team).await;
    let run = example("research", &model)
        .json(&["run", "questions", "--event", "question.json"])
        .await;

    super::assert_has_all(text(&run["text"]), &["sled.md", "postgresql.md"]);
    let agents: Vec<&str> = run["children"]
        .as_array()
        .unwrap()
        .iter()
        .rev()
        .map(|child| text(&child["agent"]))
        .collect();
    assert_eq!(agents, ["researcher", "researcher", "reviewer", "reviewer"]);
}
