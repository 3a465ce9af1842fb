//! Finding runs by their sender and their words.

use serde_json::json;

use super::{BY_USER, Store, done, on};
use crate::harness::{Rig, assert_has, assert_has_all, text};
use crate::support::Daemon;
use crate::support::model::Answer;

async fn found(daemon: &Daemon, filter: &[&str]) -> Vec<String> {
    let runs = daemon.json(&[&["runs", "list"], filter].concat()).await;
    Vec::from_iter(
        runs.as_array()
            .unwrap()
            .iter()
            .map(|run| text(&run["id"]).to_owned()),
    )
}

async fn by_sender_event_and_answer(store: Store) {
    let rig = Rig::new(|seen| match seen.last.contains("order") {
        true => Answer::text("It left Zürich on Monday."),
        false => Answer::text("No idea."),
    })
    .await;
    let daemon = on(store, rig.project(BY_USER, "")).await.serve().await;
    let body = json!({ "user": "ann", "text": "my order", "items": [{ "sku": "A-1042", "count": 731 }], "note": "荷物が届きません" });
    let order = daemon.post("hook", body).await;
    daemon.ended(&order, "done").await;
    let words = String::from_iter((0..5_000).map(|number| format!("word{number} ")));
    let long = done(&daemon, "joann", &format!("{words} needle")).await;
    daemon.json(&["pause", "worker"]).await;
    let waiting = daemon
        .post(
            "hook",
            json!({ "user": "ann", "text": "hello", "more": "haystack" }),
        )
        .await;

    for (filter, runs) in [
        (&["--search", "a-1042"][..], vec![&*order]),
        (&["--search", "ZÜRICH 731"], vec![&order]),
        (&["--search", "届き"], vec![&order]),
        (&["--search", "needle"], vec![&long]),
        (&["--search", "haystack"], vec![&waiting]),
        (&["--search", "joann"], vec![&long]),
        (&["--search", "zürich needle"], vec![]),
        (&["--search", "sku"], vec![]),
        (&["--sender", "ann"], vec![&waiting, &order]),
        (&["--sender", "user:ann", "--status", "done"], vec![&order]),
        (&["--sender", "ann", "--search", "needle"], vec![]),
        (&["--sender", "ann", "--limit", "1"], vec![&waiting]),
    ] {
        assert_eq!(found(&daemon, filter).await, runs, "{filter:?}");
    }
}

#[tokio::test]
async fn a_run_is_found_by_its_sender_event_and_answer() {
    by_sender_event_and_answer(Store::Folder).await;
}

#[tokio::test]
async fn a_run_is_found_by_its_sender_event_and_answer_on_postgresql() {
    by_sender_event_and_answer(Store::Postgres).await;
}

#[tokio::test]
async fn search_runs_says_what_it_left_out_and_looks_past_other_senders() {
    let rig = Rig::new(
        |seen| match seen.task.starts_with("search") && seen.turn == 0 {
            true => Answer::call("search_runs", json!({ "query": "fees" })),
            false => Answer::text("Fine."),
        },
    )
    .await;
    let daemon = rig
        .project(BY_USER, "tools = ['search_runs']\npast_runs = ['hook']")
        .serve()
        .await;
    done(&daemon, "ann", "fees of ann").await;
    for _ in 0..501 {
        daemon
            .post("hook", json!({ "user": "bob", "text": "fees" }))
            .await;
    }
    crate::support::eventually("the backlog", async || {
        (daemon.api("status").await["backlog"] == 0).then_some(())
    })
    .await;

    done(&daemon, "bob", "search").await;
    assert_has_all(
        &rig.last().last,
        &["Older runs were not searched", "485 are left out"],
    );
    done(&daemon, "ann", "search").await;
    assert_has(&rig.last().last, "1 of the newest 1 runs match.\n");
    assert_eq!(found(&daemon, &["--search", "fees of"]).await.len(), 1);
}
