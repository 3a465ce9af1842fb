//! Commands that may allow, block or rewrite.

use serde_json::{Value, json};

use super::kit::assert_has;
use super::puppet::{Stage, assert_results, refund};
use crate::support::Daemon;

/// Each hook keeps its input in a file of its name, then runs its script.
async fn with_hooks(stage: &Stage, agent: &str, hooks: &[(&str, &str)]) -> Daemon {
    let lines: String = hooks
        .iter()
        .map(|(hook, _)| format!("hooks.{hook} = ['sh', '{hook}.sh']\n"))
        .collect();
    let project = stage.project("trusted = true", &format!("{lines}{agent}"));
    for (hook, script) in hooks {
        project.write(&format!("{hook}.sh"), format!("cat > {hook}\n{script}"));
    }
    project.serve().await
}

fn saying(ruling: Value) -> String {
    format!("printf %s '{ruling}'")
}

fn input(daemon: &Daemon, hook: &str) -> Value {
    serde_json::from_str(&daemon.read(hook)).unwrap()
}

#[tokio::test]
async fn each_hook_sees_its_subject_and_may_rewrite_it() {
    let stage = Stage::new().await;
    let task = format!("OBEY {}", json!([refund(900)]));
    let hooks = [
        ("before_run", &*saying(json!({"task": task}))),
        ("before_tool", &saying(json!({"arguments": {"amount": 50}}))),
        ("after_tool", &saying(json!({"result": "capped"}))),
        ("before_deliver", &saying(json!({"text": "All done."}))),
    ];
    let daemon = with_hooks(&stage, "tools = ['refund']", &hooks).await;
    let id = daemon.task("Do nothing.").await;
    assert_eq!(stage.ops.wait_for(1).await[0].json()["text"], "All done.");
    assert_eq!(stage.payments(), [json!({"amount": 50})]);

    let first = input(&daemon, "before_run");
    assert_has(first["task"].as_str().unwrap(), "Do nothing.");
    assert_eq!(
        (&first["run"]["id"], &first["event"]["trigger"]),
        (&json!(id), &json!("hook"))
    );
    assert_eq!(
        input(&daemon, "before_tool")["arguments"],
        json!({"amount": 900})
    );
    assert_eq!(input(&daemon, "after_tool")["result"], "paid");
    assert_eq!(input(&daemon, "before_deliver")["text"], "Learnt: capped");
}

#[tokio::test]
async fn a_call_runs_only_if_its_hook_clearly_allows_it() {
    let stage = Stage::new().await;
    let daemon = with_hooks(&stage, "tools = ['refund']", &[("before_tool", "")]).await;
    for (script, expected) in [
        (
            &*saying(json!({"decision": "block", "reason": "too much"})),
            "failed: too much",
        ),
        ("exit 3", "failed: broken"),
        ("echo yes", "failed: broken"),
        (&saying(json!({"decision": "alow"})), "failed: broken"),
        (&saying(json!({})), "failed: broken"),
        (
            &saying(json!({"arguments": {"amount": "all"}})),
            "failed: Bad arguments",
        ),
        (&saying(json!({"decision": "allow"})), "worked: paid"),
        ("", "worked: paid"),
    ] {
        daemon.write("before_tool.sh", script);
        assert_results(&daemon.perform(json!([refund(1)])).await, &[expected]);
    }
    assert_eq!(stage.payments().len(), 2);
}

#[tokio::test]
async fn a_person_approves_the_rewritten_arguments() {
    let stage = Stage::new().await;
    let hook = (
        "before_tool",
        &*saying(json!({"arguments": {"amount": 500}})),
    );
    let daemon = with_hooks(
        &stage,
        "ask = [{ tool = 'refund', when = 'args.amount > 100' }]",
        &[hook],
    )
    .await;
    let run = daemon.order(json!([refund(1)])).await;
    daemon.request_of(&run).await;
    daemon.write(
        "before_tool.sh",
        saying(json!({"arguments": {"amount": 9000}})),
    );
    assert_eq!(
        daemon.settle(&run, "approve").await["arguments"],
        json!({"amount": 500})
    );
    daemon.ended(&run, "done").await;
    assert_eq!(stage.payments(), [json!({"amount": 500})]);
}

#[tokio::test]
async fn a_blocked_run_calls_no_model() {
    let stage = Stage::new().await;
    let block = saying(json!({"decision": "block", "reason": "spam"}));
    for (script, status, reason) in [(&*block, "skipped", "spam"), ("exit 1", "failed", "broken")] {
        let daemon = with_hooks(&stage, "", &[("before_run", script)]).await;
        let run = daemon.ended(&daemon.task("Buy now!").await, status).await;
        assert_has(run["reason"].as_str().unwrap(), reason);
    }
    assert!(stage.model.requests().is_empty());
}

#[tokio::test]
async fn a_blocked_result_or_delivery_goes_nowhere() {
    let stage = Stage::new().await;
    let block = saying(json!({"decision": "block", "reason": "private"}));
    let daemon = with_hooks(
        &stage,
        "tools = ['refund']",
        &[("after_tool", &block), ("before_deliver", &block)],
    )
    .await;
    let run = daemon
        .ended(&daemon.order(json!([refund(1)])).await, "failed")
        .await;
    assert_has(run["reason"].as_str().unwrap(), "private");
    assert_has(&stage.model.requests()[1].last, "withheld");
    assert!(!run.to_string().contains("paid"));
    let alert = stage.ops.wait_for(1).await[0].json();
    assert_eq!(alert["kind"], "alert");
}
