//! A call whose outcome is unknown does not take effect twice.

use std::collections::BTreeSet;

use axum::http::StatusCode;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::harness::{Rig, assert_has, call, text};
use crate::support::model::Answer;
use crate::support::{Server, records};

/// It books every request, and a gateway loses its first `lost` answers.
async fn gateway(lost: usize) -> Server {
    Server::start(move |request| async move {
        match request.index < lost {
            true => StatusCode::GATEWAY_TIMEOUT,
            false => StatusCode::OK,
        }
    })
    .await
}

fn keys(rig: &Rig) -> Vec<String> {
    let requests = rig.tool.received();
    let keys = requests.iter().map(|one| one.header("idempotency-key"));
    keys.map(str::to_owned).collect()
}

#[tokio::test]
async fn a_repeat_has_the_same_key_until_the_outcome_is_known() {
    let respelt = Answer::raw_call("put", r#"{"n": 1.0}"#);
    let answers = [
        call("put", 1),
        call("put", 2),
        respelt,
        call("put", 1),
        Answer::text("Done."),
    ];
    let rig = Rig::script(answers).await.with_tool(gateway(1).await);
    let daemon = rig.serve("tools = ['put']").await;
    daemon.ended(&daemon.task("Charge.").await, "done").await;

    let keys = keys(&rig);
    assert_eq!(keys[2], keys[0]);
    assert_eq!(BTreeSet::from_iter(&keys).len(), 3, "{keys:?}");
}

#[tokio::test]
async fn the_next_run_of_a_thread_repeats_under_the_same_key_and_another_thread_does_not() {
    let rig = Rig::new(|seen| match seen.last.contains("Charge.") {
        true => call("put", 1),
        false => Answer::text("Over."),
    });
    let rig = rig.await.with_tool(gateway(2).await);
    let trigger = "trusted = true\nthread = '{{ event.payload.user }}'";
    let daemon = rig.project(trigger, "tools = ['put']").serve().await;
    for user in ["ann", "bob", "ann"] {
        let run = daemon
            .post("hook", json!({ "text": "Charge.", "user": user }))
            .await;
        daemon.ended(&run, "done").await;
    }
    let keys = keys(&rig);
    assert!(keys[0] == keys[2] && keys[0] != keys[1], "{keys:?}");
}

#[tokio::test]
async fn a_second_sub_agent_needs_approval_for_a_payment_that_the_first_may_have_made() {
    let rig = Rig::new(|seen| match (seen.task.contains("Pay it"), seen.turn) {
        (true, 0) => call("pay", 1),
        (false, 0 | 1) => Answer::call("delegate", json!({ "agent": "payer", "task": "Pay it." })),
        _ => Answer::text("Over."),
    });
    let rig = rig.await.with_tool(gateway(9).await);
    let daemon = rig
        .serve("delegates = ['payer']\n[agents.payer]\ntools = ['pay']")
        .await;
    let run = daemon.task("Settle the bill.").await;
    let request = crate::support::eventually("a request or an ending", async || {
        let (has_ended, requests) = (
            daemon.run(&run).await["ended"].is_string(),
            daemon.api("approvals").await,
        );
        (has_ended || requests[0].is_object()).then(|| requests[0].clone())
    });
    assert_has(
        request.await["why"].as_str().unwrap_or_default(),
        "outcome is unknown",
    );
    assert_eq!(rig.paths(), ["/pay"]);
}

#[tokio::test]
async fn a_payment_whose_result_a_hook_withholds_is_not_made_again_unasked() {
    let rig = Rig::script([call("pay", 1), call("pay", 1), Answer::text("Done.")]).await;
    let daemon = rig
        .serve("tools = ['pay']\nhooks.after_tool = ['false']")
        .await;
    daemon.request_of(&daemon.task("Pay.").await).await;
    assert_eq!(rig.paths(), ["/pay"]);
}

#[tokio::test]
async fn a_restored_run_asks_before_a_call_that_it_may_have_made_since() {
    let gate = CancellationToken::new();
    let rig = Rig::script([call("pay", 1).after(gate.clone()), Answer::text("Paid.")]).await;
    let mut daemon = rig.serve("tools = ['pay']").await;
    let run = daemon.task("Pay.").await;
    rig.model.wait_for(1).await;
    daemon.json(&["backup", "backup.json"]).await;
    gate.cancel();
    daemon.ended(&run, "done").await;
    daemon.stop().await;

    std::fs::remove_dir_all(daemon.path("data/store")).unwrap();
    daemon.json(&["restore", "backup.json"]).await;
    daemon.start().await;
    daemon.cli(&["resume", "all"]).await;
    assert_has(text(&daemon.request_of(&run).await["why"]), "restored");
    assert_eq!(rig.paths(), ["/pay"]);

    daemon.ended(&daemon.task("Pay anew.").await, "done").await;
    assert_eq!(rig.paths(), ["/pay", "/pay"]);
}

#[tokio::test]
async fn a_live_fork_asks_before_it_pays_again() {
    let rig = Rig::script([call("pay", 1), Answer::text("Paid.")]).await;
    let daemon = rig.serve("tools = ['pay']").await;
    let id = daemon.task("Pay.").await;
    assert_eq!(
        records(&daemon.ended(&id, "done").await, "call_finished").len(),
        1
    );

    let mut fork = daemon.program(crate::support::BINARY);
    let fork = fork.args(["runs", "fork", &id, "--at", "1", "--live"]);
    let _fork = fork
        .stdout(std::process::Stdio::null())
        .stderr(std::process::Stdio::null())
        .spawn()
        .unwrap();
    let is_over = async || {
        (daemon.api("approvals").await[0].is_object() || rig.paths().len() > 1).then_some(())
    };
    crate::support::eventually("a request or a payment", is_over).await;
    assert_eq!(rig.paths(), ["/pay"]);
}

#[tokio::test]
async fn two_like_calls_in_a_row_that_both_work_have_keys_of_their_own() {
    for tool in ["pay", "put"] {
        let twice = Answer::calls([(tool, json!({ "n": 7 })), (tool, json!({ "n": 7 }))]);
        let rig = Rig::script([twice, Answer::text("Over.")]).await;
        let daemon = rig.serve("tools = ['pay', 'put']").await;
        daemon.ended(&daemon.task("Two.").await, "done").await;
        assert_eq!(BTreeSet::from_iter(keys(&rig)).len(), 2, "{tool}");
    }
}

#[tokio::test]
async fn a_retried_workflow_asks_before_its_agent_pays_again() {
    let give_up = json!({ "status": "failed", "reason": "The ledger is down." });
    let rig = Rig::script([call("pay", 1), Answer::call("finish", give_up)]).await;
    let tables = "tools = ['pay']\n\
        [workflows.flow]\nsteps = [{ name = 'refund', agent = 'worker', prompt = 'Refund it.' }]\n\
        [triggers.flow]\ntype = 'webhook'\nverify = 'none'\ntrusted = true\nworkflow = 'flow'";
    let daemon = rig.serve(tables).await;
    let run = daemon.post("flow", json!({})).await;
    daemon.ended(&run, "failed").await;

    daemon.cli(&["runs", "retry", &run]).await;
    rig.ops.wait_for_kind("alert", 2).await;
    assert_has(
        text(&daemon.api("approvals").await[0]["why"]),
        "may have made",
    );
    assert_eq!(rig.paths(), ["/pay"]);
}

#[tokio::test]
async fn a_restored_request_says_that_its_call_may_have_been_made() {
    let rig = Rig::script([call("pay", 1), Answer::text("Paid.")]).await;
    let mut daemon = rig.serve("ask = ['pay']").await;
    let run = daemon.task("Pay.").await;
    daemon.request_of(&run).await;
    daemon.json(&["backup", "backup.json"]).await;
    daemon.stop().await;

    std::fs::remove_dir_all(daemon.path("data/store")).unwrap();
    daemon
        .json(&["restore", "backup.json", "--paused=false"])
        .await;
    daemon.start().await;
    let request = daemon.request_of(&run).await;
    assert_has(
        &daemon.cli(&["approvals", "list"]).await.stdout,
        "comes from a backup",
    );
    daemon.json(&["approve", text(&request["id"])]).await;
    daemon.ended(&run, "done").await;
    assert_eq!(rig.paths(), ["/pay"]);
}

#[tokio::test]
async fn a_run_that_is_done_over_an_unknown_outcome_raises_an_alert() {
    for (second, alerts) in [(call("put", 2), 1), (call("put", 1), 0)] {
        let rig = Rig::script([call("put", 1), second, Answer::text("Booked.")]).await;
        let rig = rig.with_tool(gateway(1).await);
        let daemon = rig.serve("tools = ['put']").await;
        daemon.ended(&daemon.task("Book.").await, "done").await;
        if alerts > 0 {
            assert_has(
                text(&rig.ops.wait_for_kind("alert", 1).await[0]["text"]),
                "`put`",
            );
        }
        daemon.outbox_settled().await;
        assert_eq!(rig.ops.of_kind("alert").len(), alerts);
    }
}
