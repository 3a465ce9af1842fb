//! `/metrics` and the alert rules, as `promtool` reads them.

use super::programs::{filter, promtool};
use super::shop::Shop;
use crate::support::{clear_of_midnight, eventually, repository};

fn value(metrics: &str, series: &str) -> f64 {
    let start = format!("nightdesk_{series} ");
    let found = metrics.lines().find_map(|line| line.strip_prefix(&start));
    found
        .unwrap_or_else(|| panic!("{series} is not in\n{metrics}"))
        .parse()
        .unwrap()
}

#[tokio::test]
async fn the_metrics_tell_what_happened_and_promtool_accepts_them() {
    clear_of_midnight().await;
    let shop = Shop::open("").await;
    let failed = r#"runs_ended_total{status="failed",trigger="tickets"}"#;
    assert_eq!(value(&shop.get("/metrics").await, failed), 0.0);
    for (trigger, subject, status) in [
        ("tickets", "Where is it?", "done"),
        ("tickets", "Invent a tool", "done"),
        ("tickets", "Crash", "failed"),
        ("reports", "Sales", "done"),
    ] {
        shop.daemon
            .ended(&shop.ticket(trigger, subject).await, status)
            .await;
    }
    shop.daemon
        .request_of(&shop.ticket("tickets", "Exchange it").await)
        .await;
    let metrics = eventually("a dead delivery", async || {
        let metrics = shop.get("/metrics").await;
        (value(&metrics, r#"deliveries{state="dead"}"#) == 1.0).then_some(metrics)
    })
    .await;

    for (series, expected) in [
        (failed, 1.0),
        (r#"runs{status="done"}"#, 3.0),
        ("backlog", 1.0),
        ("open_requests", 1.0),
        ("store_up", 1.0),
        (r#"trigger_up{trigger="tickets"}"#, 1.0),
        (r#"model_up{model="default"}"#, 1.0),
        (
            r#"model_calls_total{model="default",outcome="replied"}"#,
            6.0,
        ),
        (
            r#"model_calls_total{model="default",outcome="rejected"}"#,
            1.0,
        ),
        (r#"model_call_duration_seconds_count{model="default"}"#, 6.0),
        (r#"run_duration_seconds_count{agent="support"}"#, 3.0),
        (
            r#"tokens_total{agent="reporter",model="default",type="input"}"#,
            1500.0,
        ),
        (
            r#"tokens_total{agent="reporter",model="default",type="cached"}"#,
            500.0,
        ),
        (
            r#"tokens_total{agent="reporter",model="default",type="output"}"#,
            100.0,
        ),
        (
            r#"spend_usd_total{agent="reporter",model="default"}"#,
            0.00615,
        ),
        (
            r#"daily_budget_used_ratio{agent="reporter",unit="usd"}"#,
            0.0123,
        ),
        (r#"tool_calls_total{outcome="worked",tool="lookup"}"#, 1.0),
        (r#"tool_calls_total{outcome="failed",tool="(other)"}"#, 1.0),
    ] {
        let found = value(&metrics, series);
        assert!((found - expected).abs() < 1e-9, "{series} is {found}");
    }
    assert!(!metrics.contains("made_up_tool"));
    filter(promtool().args(["check", "metrics"]), &metrics).await;

    let read = |file: &str| std::fs::read_to_string(repository().join(file)).unwrap();
    let names = regex::Regex::new(r"nightdesk_\w+").unwrap();
    for name in names.find_iter(&read("deploy/prometheus-rules.yml")) {
        assert!(
            metrics.contains(&format!("# TYPE {} ", name.as_str())),
            "no metric is {name:?}"
        );
    }
    let manual = read("docs/monitoring.md");
    for line in metrics
        .lines()
        .filter_map(|it| it.strip_prefix("# TYPE nightdesk_"))
    {
        let name = line.split(' ').next().unwrap();
        assert!(
            manual.contains(&format!("`{name}`")),
            "docs/monitoring.md lacks {name}"
        );
    }
}

#[tokio::test]
async fn a_queue_that_does_not_move_shows_its_age() {
    let shop = Shop::open("workers = 1").await;
    let age = async || value(&shop.get("/metrics").await, "oldest_queued_age_seconds");
    assert_eq!(age().await, 0.0);
    shop.ticket("tickets", "Slow one").await;
    shop.world.model.wait_for(1).await;
    let held = shop.ticket("tickets", "Behind it").await;
    assert!(age().await > 0.0);
    shop.world.gate.cancel();
    shop.daemon.ended(&held, "done").await;
    assert_eq!(age().await, 0.0);
}

#[tokio::test]
async fn promtool_accepts_the_rules_and_sees_each_fire() {
    let check = [
        "check",
        "rules",
        "--lint-fatal",
        "deploy/prometheus-rules.yml",
    ];
    filter(promtool().args(check), "").await;
    let test = ["test", "rules", "tests/dashboard/rules.yml"];
    filter(promtool().args(test), "").await;
}
