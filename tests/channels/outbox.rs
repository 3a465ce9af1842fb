//! Retries, dead letters and alerts in the real daemon.

use std::sync::Arc;
use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use axum::http::StatusCode;
use futures_util::future::join_all;
use serde_json::{Value, json};

use super::fakes::{Fake, Service};
use super::sending::{long_answer, numbered_words};
use crate::support::model::{Answer, FakeModel};
use crate::support::{Daemon, Project, Server, eventually, free_port};
use crate::webhook::daemon::Stage;

const TO_BOTH: &str = "deliver = ['ops', 'other']";

fn other(kind: &str, url: &str) -> String {
    format!("[channels.other]\ntype = '{kind}'\nurl = '{url}'\n")
}

/// A receiver whose status the test can change.
async fn answering_with(status: u16) -> (Server, Arc<AtomicU16>) {
    let status = Arc::new(AtomicU16::new(status));
    let shared = status.clone();
    let server = Server::start(move |_| {
        let status = StatusCode::from_u16(shared.load(SeqCst)).unwrap();
        async move { (status, "the receiver's words") }
    });
    (server.await, status)
}

async fn delivery(daemon: &Daemon, channel: &str, holds: impl Fn(&Value) -> bool) -> Value {
    eventually(&format!("a delivery to {channel}"), async || {
        let all = daemon.api("outbox").await;
        let mut all = all.as_array().unwrap().iter();
        all.find(|one| one["channel"] == channel && holds(one))
            .cloned()
    })
    .await
}

#[tokio::test]
async fn a_failed_delivery_is_retried_across_a_kill_under_the_same_key() {
    let (flaky, status) = answering_with(503).await;
    let mut stage = Stage::new(TO_BOTH, &other("webhook", &flaky.url)).await;
    let id = stage.daemon.task("Go").await;
    delivery(&stage.daemon, "ops", |one| one["state"] == "sent").await;
    let pending = delivery(&stage.daemon, "other", |one| one["attempts"] != 0).await;
    assert_eq!(pending["state"], "pending");
    stage.daemon.kill().await;
    status.store(200, SeqCst);
    stage.daemon.start().await;
    delivery(&stage.daemon, "other", |one| one["state"] == "sent").await;

    let attempts = flaky.received();
    assert!(attempts.len() >= 2);
    for attempt in &attempts {
        assert_eq!(attempt.header("idempotency-key"), pending["id"]);
        assert_eq!(attempt.body, attempts[0].body);
    }
    let result = attempts[0].json();
    assert_eq!(
        json!([result["id"], result["status"], result["text"]]),
        json!([id, "done", "Done."])
    );
    assert_eq!(
        (
            stage.model.requests().len(),
            stage.receiver.received().len()
        ),
        (1, 1)
    );
}

#[tokio::test]
async fn a_refused_delivery_is_dead_until_a_person_retries_it() {
    let (refusing, status) = answering_with(400).await;
    let mut stage = Stage::new(TO_BOTH, &other("webhook", &refusing.url)).await;
    stage.daemon.task("Go").await;
    let dead = delivery(&stage.daemon, "other", |one| one["state"] == "dead").await;
    let id = dead["id"].as_str().unwrap();
    let alert = stage.delivered("alert", 1).await.remove(0)["text"].to_string();
    assert!(
        alert.contains("the receiver's words") && alert.contains(&format!("outbox retry {id}")),
        "{alert}"
    );
    for _ in 0..3 {
        assert!(stage.daemon.stop().await.success());
        stage.daemon.start().await;
    }
    let table = stage
        .daemon
        .cli(&["outbox", "list", "--state", "dead"])
        .await
        .stdout;
    assert!(table.contains(id) && table.contains("400"), "{table}");
    assert_eq!(
        (refusing.received().len(), stage.receiver.received().len()),
        (1, 2)
    );

    status.store(200, SeqCst);
    assert_eq!(
        stage
            .daemon
            .cli(&["outbox", "retry", "no-such-id"])
            .await
            .code,
        1
    );
    assert_eq!(stage.daemon.cli(&["outbox", "retry", id]).await.code, 0);
    delivery(&stage.daemon, "other", |one| one["state"] == "sent").await;
    assert_eq!(refusing.received()[1].header("idempotency-key"), id);
    assert_eq!(stage.model.requests().len(), 1);
}

#[tokio::test]
async fn retries_run_out() {
    let nowhere = other("webhook", &format!("http://127.0.0.1:{}", free_port()));
    let stage = Stage::held("retry_deliveries_for = '1s'", TO_BOTH, &nowhere).await;
    stage.gate.cancel();
    stage.daemon.task("Go").await;
    let dead = delivery(&stage.daemon, "other", |one| one["state"] == "dead").await;
    assert_eq!(dead["attempts"], 2);
    assert!(
        stage.delivered("alert", 1).await[0]["text"]
            .to_string()
            .contains("no answer from 127.0.0.1")
    );
}

#[tokio::test]
async fn retry_after_outranks_the_schedule() {
    let busy =
        Server::start(async |_| (StatusCode::TOO_MANY_REQUESTS, [("Retry-After", "7200")])).await;
    let stage = Stage::new(TO_BOTH, &other("webhook", &busy.url)).await;
    let before = jiff::Timestamp::now();
    stage.daemon.task("Go").await;
    let waiting = delivery(&stage.daemon, "other", |one| one["attempts"] == 1).await;
    let due: jiff::Timestamp = waiting["due"].as_str().unwrap().parse().unwrap();
    assert!(due.duration_since(before).as_secs() >= 7200);
}

#[tokio::test]
async fn a_hanging_receiver_holds_up_no_other() {
    let hanging = Server::start(|_| std::future::pending::<()>()).await;
    let stage = Stage::new(TO_BOTH, &other("webhook", &hanging.url)).await;
    join_all((0..40).map(|_| stage.daemon.task("Go"))).await;
    stage.delivered("result", 40).await;
    hanging.wait_for(32).await;
    let all = stage.daemon.api("outbox?state=pending").await;
    let unanswered = all
        .as_array()
        .unwrap()
        .iter()
        .filter(|one| one["channel"] == "other");
    assert_eq!(unanswered.filter(|one| one["attempts"] == 0).count(), 40);
}

#[tokio::test]
async fn many_failures_make_few_alerts_that_count_them_all() {
    let stage = Stage::held(
        "alert_window = '5s'",
        "prompt = '{{ event.payload.missing }}'",
        "",
    )
    .await;
    let began = Instant::now();
    join_all((0..30).map(|_| stage.daemon.task("Go"))).await;
    let alerts = eventually("every failure to be told", async || {
        let alerts = stage.delivered("alert", 1).await;
        let counted: u64 = alerts
            .iter()
            .map(|alert| alert["count"].as_u64().unwrap())
            .sum();
        (counted == 30).then_some(alerts)
    });
    let alerts = alerts.await;
    // One at once, and one for each window that has ended since.
    let most = 1 + began.elapsed().as_secs() as usize / 5;
    assert!(alerts.len() <= most, "{alerts:?}");
}

#[tokio::test]
async fn an_undeliverable_alert_raises_no_further_one() {
    let (refusing, _) = answering_with(404).await;
    let model = FakeModel::script(vec![Answer::text("Done.")]).await;
    let project = Project::basic(&model, &refusing, "", "").with("daemon", "alert_window = '0s'");
    let mut daemon = project.serve().await;
    daemon.task("Go").await;
    delivery(&daemon, "ops", |one| {
        one["kind"] == "alert" && one["state"] == "dead"
    })
    .await;
    assert!(daemon.stop().await.success());
    daemon.start().await;
    daemon.task("Again").await;
    let dead = async || daemon.api("outbox?state=dead").await.get(3).cloned();
    eventually("a second result and its alert to die", dead).await;
    let kinds: Vec<_> = refusing
        .received()
        .iter()
        .map(|one| one.json()["kind"].clone())
        .collect();
    assert_eq!(kinds, ["result", "alert", "result", "alert"]);
}

#[tokio::test]
async fn a_long_answer_goes_on_from_its_failed_part_after_a_restart() {
    let (discord, receiver) = (
        Fake::limiting(Service::Discord, Some(1)).await,
        Server::answering("").await,
    );
    let model = FakeModel::script(vec![Answer::text(long_answer(900))]).await;
    let project = Project::basic(
        &model,
        &receiver,
        TO_BOTH,
        &other("discord", &discord.webhook_url()),
    );
    let mut daemon = project.serve().await;
    daemon.task("Go").await;
    delivery(&daemon, "other", |one| one["attempts"] != 0).await;
    assert!(daemon.stop().await.success());
    daemon.start().await;
    delivery(&daemon, "other", |one| one["state"] == "sent").await;
    assert_eq!(numbered_words(&discord.texts()), Vec::from_iter(0..900));
}

#[tokio::test]
async fn entries_choose_and_word_what_is_sent_and_the_log_gets_one_line() {
    let receiver = Server::answering("").await;
    let model = FakeModel::script(vec![Answer::text(
        "![a](http://example.test/i)\nERROR forged",
    )])
    .await;
    let deliver = r#"deliver = [
        { channel = "ops", when = "event.payload.text == 'loud'", text = "{{ event.payload.text }}: {{ run.text }}" },
        "other",
    ]"#;
    let project = Project::basic(&model, &receiver, deliver, "[channels.other]\ntype = 'log'");
    let daemon = project.serve().await;
    for text in ["quiet", "loud"] {
        daemon.ended(&daemon.task(text).await, "done").await;
    }
    let sent = receiver.wait_for(1).await;
    assert_eq!(
        sent[0].json()["text"],
        "loud: [a](http://example.test/i)\nERROR forged"
    );
    let logged = async || (daemon.log().matches(r"/i)\nERROR forged").count() == 2).then_some(());
    eventually("both results in the log", logged).await;
    assert_eq!(daemon.api("outbox").await.as_array().unwrap().len(), 3);
}
