//! Pauses, budgets and retention have no holes.

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::harness::{Rig, assert_has, call};
use crate::support::model::Answer;
use crate::support::{Server, clear_of_midnight, eventually};

#[tokio::test]
async fn a_pause_stops_a_run_at_work_before_its_next_call() {
    for target in ["all", "worker", "hook", "thread"] {
        let gate = CancellationToken::new();
        let rig = Rig::script([call("pay", 1).after(gate.clone()), Answer::text("Paid.")]).await;
        let daemon = rig
            .project("trusted = true\nthread = 'x'", "tools = ['pay']")
            .serve()
            .await;
        let id = daemon.task("Pay.").await;
        rig.model.wait_for(1).await;
        let order = |verb| {
            [verb, target]
                .into_iter()
                .chain((target == "thread").then_some(&*id))
        };
        daemon.json(&Vec::from_iter(order("pause"))).await;
        gate.cancel();

        let run = daemon.run_when(&id, |run| run["status"] != "running").await;
        assert!(
            run["status"] == "waiting" && rig.paths().is_empty(),
            "{target}: {}",
            run["status"]
        );
        daemon.json(&Vec::from_iter(order("resume"))).await;
        daemon.ended(&id, "done").await;
        assert_eq!(rig.paths(), ["/pay"]);
    }
}

#[tokio::test]
async fn a_further_message_does_not_shorten_the_history_that_a_follow_up_needs() {
    let rig = Rig::new(|seen| match seen.last.starts_with("Order 7") {
        true => Answer::call(
            "follow_up",
            json!({ "after": "30d", "note": "Ask how it went." }),
        ),
        false => Answer::text("Over."),
    });
    let rig = rig.await;
    let project = rig.project("thread = 'ann'", "tools = ['follow_up']");
    let daemon = project.with("daemon", "retention = '1s'").serve().await;
    daemon.task("Order 7 is late.").await;
    rig.ops.wait_for_kind("result", 1).await;
    let thanks = daemon.task("Thanks!").await;
    rig.ops.wait_for_kind("result", 2).await;
    let is_pruned = async || daemon.run(&thanks).await["error"].is_string().then_some(());
    eventually("the retention to pass", is_pruned).await;

    daemon.task("Hello again.").await;
    rig.ops.wait_for_kind("result", 3).await;
    assert_has(&rig.last().text, "Order 7 is late.");
}

#[tokio::test]
async fn embeddings_count_against_the_runs_and_the_days_budget() {
    clear_of_midnight().await;
    let embedder = Server::start(async |request| {
        let count = request.json()["input"].as_array().unwrap().len();
        let data = Vec::from_iter(
            (0..count).map(|index| json!({ "index": index, "embedding": [1.0, 0.0] })),
        );
        axum::Json(
            json!({ "data": data, "usage": { "prompt_tokens": 1000, "total_tokens": 1000 } }),
        )
    });
    let (embedder, rig) = (
        embedder.await,
        Rig::script([Answer::text("Over.").usage(10, 0)]).await,
    );
    let serve = async |limits: &str, handbook: String| {
        let agent = format!(
            "knowledge = ['handbook.md']\npreload = ['knowledge']\nembedding = 'embed'\n{limits}\n\
             [models.embed]\nbase_url = '{}/v1'\nmodel = 'e'\nprice = {{ input = 1000.0, output = 0.0 }}",
            embedder.url
        );
        let project = rig
            .project("", &agent)
            .with("models.default", "max_output = 100");
        project.write("handbook.md", handbook);
        project.serve().await
    };
    let daemon = serve("", "Parcels leave at noon.".to_owned()).await;
    let run = daemon
        .ended(&daemon.task("When do parcels leave?").await, "done")
        .await;
    assert_eq!(
        (&run["usage"]["input_tokens"], &run["usage"]["usd"]),
        (&json!(2010), &json!(2.0))
    );
    let status: Value = daemon.api("status").await;
    assert_has(&status.to_string(), "2010");

    for limits in ["limits.tokens_per_day = 5000", "limits.tokens = 5000"] {
        let before = embedder.received().len();
        let daemon = serve(
            limits,
            "Parcels leave at noon. Ask the desk.\n\n".repeat(2_000),
        )
        .await;
        daemon
            .ended(&daemon.task("When do parcels leave?").await, "done")
            .await;
        assert_eq!(embedder.received().len(), before, "{limits}");
        assert_has(&rig.last().task, "at noon");
    }
}

#[tokio::test]
async fn a_cancelled_run_takes_its_follow_up_with_it() {
    let later = Answer::call("follow_up", json!({ "after": "1d", "note": "Pay." }));
    let rig = Rig::script([later, Answer::hang()]).await;
    let daemon = rig.serve("tools = ['follow_up']").await;
    let id = daemon.task("Pay tomorrow.").await;
    rig.model.wait_for(2).await;
    daemon.json(&["runs", "cancel", &id]).await;
    let run = daemon.ended(&id, "cancelled").await;
    let follow_up = &crate::support::records(&run, "follow_up_set")[0]["run"];
    daemon.ended(follow_up.as_str().unwrap(), "cancelled").await;
}

#[tokio::test]
async fn runs_take_turns_in_a_workspace_that_is_rolled_back_or_sent_from() {
    for need in ["rollback = true", "tools = ['attach']"] {
        let rig = Rig::script([Answer::hang()]).await;
        let agents =
            format!("workspace = 'shared'\n[agents.other]\nworkspace = './shared'\n{need}");
        let project = rig.project("", &agents);
        project.write("shared/notes.txt", "");
        let daemon = project.serve().await;
        daemon.task("First.").await;
        rig.model.wait_for(1).await;
        let second = daemon.task("Second.").await;
        let waiting = daemon
            .run_when(&second, |run| run["status"] == "waiting")
            .await;
        assert_has(waiting["reason"].as_str().unwrap(), "lock");
    }
}
