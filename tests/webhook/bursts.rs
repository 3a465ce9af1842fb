//! `dedupe` and `debounce` in the real daemon.

use futures_util::future::join_all;
use serde_json::json;

use super::daemon::Stage;
use super::rig::Sending;
use crate::support::eventually;

const BY_HOST: &str = "thread = '{{ event.payload.host }}'";

async fn report(stage: &Stage, host: &str, text: &str) -> String {
    stage
        .daemon
        .post("hook", json!({ "host": host, "text": text }))
        .await
}

#[tokio::test]
async fn a_templated_key_holds_across_a_restart() {
    let mut stage = Stage::new("dedupe = '{{ event.payload.host }}'", "").await;
    let id = report(&stage, "db", "first").await;
    stage.daemon.kill_and_restart().await;
    let repeat = stage
        .daemon
        .hook("hook")
        .json(&json!({ "host": "db", "text": "second" }));
    assert_eq!(repeat.answer().await, (200, json!({ "runs": [id] })));
    assert_ne!(report(&stage, "web", "first").await, id);
}

#[tokio::test]
async fn an_alert_can_come_back_however_often_it_is_repeated() {
    let stage = Stage::new("dedupe = '{{ event.payload.host }}'\ndedupe_for = '1s'", "").await;
    report(&stage, "db", "down").await;
    eventually("the key to expire", async || {
        let repeat = stage
            .daemon
            .hook("hook")
            .json(&json!({ "host": "db", "text": "down" }));
        (repeat.status().await == 202).then_some(())
    })
    .await;
    assert_eq!(stage.runs().await, 2);
}

#[tokio::test]
async fn a_burst_becomes_one_run_for_each_thread_even_if_the_daemon_is_killed() {
    let mut stage = Stage::new(&format!("{BY_HOST}\ndebounce = '10s'"), "").await;
    let texts: Vec<_> = (0..12).map(|n| format!("alert <{n}>")).collect();
    let posts = texts
        .iter()
        .enumerate()
        .map(|(n, text)| report(&stage, ["db", "web"][n % 2], text));
    let ids = join_all(posts).await;
    stage.daemon.kill_and_restart().await;
    assert!(
        ids.chunks(2).all(|pair| pair == &ids[..2]) && ids[0] != ids[1],
        "{ids:?}"
    );

    assert_eq!(stage.delivered("result", 2).await.len(), 2);
    let requests = stage.model.requests();
    assert_eq!(requests.len(), 2);
    for request in requests {
        let seen: Vec<_> = (0..12)
            .filter(|n| request.text.contains(&texts[*n]))
            .collect();
        assert!(
            seen == [0, 2, 4, 6, 8, 10] || seen == [1, 3, 5, 7, 9, 11],
            "{seen:?}"
        );
    }
    assert!(!ids.contains(&report(&stage, "db", "later").await));
}

#[tokio::test]
async fn a_burst_stays_open_across_a_kill_until_its_run_is_cancelled() {
    let mut stage = Stage::new(&format!("{BY_HOST}\ndebounce = '1h'"), "").await;
    let id = report(&stage, "db", "first").await;
    stage.daemon.kill_and_restart().await;
    assert_eq!(report(&stage, "db", "second").await, id);
    assert_eq!(stage.daemon.cli(&["runs", "cancel", &id]).await.code, 0);
    stage.daemon.ended(&id, "cancelled").await;
    assert_ne!(report(&stage, "db", "third").await, id);
    assert!(stage.model.requests().is_empty());
}

/// Events that come as a burst closes join it or begin the next; either way a model reads them.
#[tokio::test]
async fn no_event_falls_between_two_bursts() {
    let stage = Stage::new("debounce = '20ms'", "").await;
    let mut sent = Vec::new();
    for text in (0..150).map(|n| format!("alert <{n}>")) {
        sent.push((stage.daemon.task(&text).await, text));
    }
    for (id, _) in &sent {
        stage.daemon.ended(id, "done").await;
    }
    let requests = stage.model.requests();
    for (_, text) in &sent {
        assert!(
            requests.iter().any(|request| request.text.contains(text)),
            "{text}"
        );
    }
}
