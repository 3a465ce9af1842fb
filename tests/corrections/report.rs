//! `report`, on request and on a schedule.

use serde_json::json;

use super::{DRAFTS, clerk, decide, done};
use crate::harness::{Rig, assert_has_all, text};
use crate::support::{clear_of_midnight, eventually};

#[tokio::test]
async fn it_counts_runs_cost_and_reviews_for_each_agent() {
    clear_of_midnight().await;
    let rig = Rig::new(|seen| clerk(seen).usage(1_000, 100)).await;
    let project = rig.project(DRAFTS, "[agents.idle]");
    let daemon = project
        .with("models.default", "price = { input = 10.0, output = 100.0 }")
        .serve()
        .await;
    for _ in 0..3 {
        decide(&daemon, "fees", "approve", &[]).await;
    }
    decide(&daemon, "fees", "answer", &["None."]).await;
    decide(&daemon, "fees", "deny", &[]).await;
    daemon
        .ended(&daemon.task("crash now").await, "failed")
        .await;
    let cancelled = daemon.task("fees").await;
    daemon.request_of(&cancelled).await;
    daemon.json(&["runs", "cancel", &cancelled]).await;
    daemon.ended(&cancelled, "cancelled").await;

    let report = daemon
        .json(&["report", "--since", "7d", "--agent", "worker"])
        .await;
    let worker = &report["agents"][0];
    let figures = ["runs", "failed", "tokens", "usd", "requests"].map(|it| &worker[it]);
    assert_eq!(json!(figures), json!([7, 1, 6_600, 0.12, 6]));
    let drafts = ["approved", "changed", "refused", "expired"].map(|it| &worker["drafts"][it]);
    assert_eq!(json!(drafts), json!([3, 1, 1, 0]));
    let weeks = worker["weeks"].as_array().unwrap();
    assert_eq!(
        (weeks.len(), &weeks[0]["runs"], &weeks[1]["runs"]),
        (2, &json!(0), &json!(7))
    );
    let printed = daemon.cli(&["report"]).await.stdout;
    assert_has_all(
        &printed,
        &[
            "`idle` did nothing",
            "$0.12",
            "60% (23 to 89)",
            "|     -------o------  |",
        ],
    );
}

#[tokio::test]
async fn it_is_delivered_on_its_schedule_without_a_model() {
    let rig = super::rig().await;
    let schedule = "report = { cron = '*/2 * * * * *', since = '7d', deliver = ['ops'] }";
    let daemon = rig.project("", "").with("daemon", schedule).serve().await;
    done(&daemon, "ann", "fees").await;
    let has_the_run = |it: &serde_json::Value| it["report"]["agents"][0]["runs"] == 1;
    let sent = eventually("a report", async || {
        rig.ops.of_kind("notice").into_iter().find(has_the_run)
    })
    .await;
    assert_has_all(text(&sent["text"]), &["Report from", "`worker`", "failed"]);
    assert_eq!(rig.model.requests().len(), 1);
}
