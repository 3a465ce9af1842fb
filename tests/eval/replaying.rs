//! `runs replay`

use std::sync::Arc;

use nightdesk_core::id::RunId;
use nightdesk_core::replay::replay;
use nightdesk_core::run::Entry;
use nightdesk_core::store::{Commit, Json, NewRun, Op};
use nightdesk_host::clock::SystemClock;
use nightdesk_store::Location;
use serde_json::{Value, json};

use super::shop::{Shop, run};
use crate::support::model::Answer;

fn first_difference(journal: &Value) -> Option<(usize, String)> {
    let journal: Vec<Entry> = serde_json::from_value(journal.clone()).unwrap();
    replay(RunId(1), &journal).map(|found| (found.step, found.today))
}

#[tokio::test]
async fn a_real_journal_agrees_and_nothing_is_called() {
    let shop = Shop::start().await;
    let project = shop.project("", "");
    let (id, _) = run(&project, "Refund order 7").await;

    let replayed = project.cli(&["runs", "replay", &id]).await;
    assert_eq!(replayed.code, 0, "{replayed:#?}");
    assert!(replayed.stdout.contains("all 13 records"), "{replayed:#?}");
    assert_eq!((shop.model.requests().len(), shop.touched()), (3, [1; 3]));
}

#[tokio::test]
async fn the_first_record_that_the_loop_would_not_write_is_found() {
    let shop = Shop::start().await;
    let (_, run) = run(&shop.project("", ""), "Refund order 7").await;
    for (pointer, value, step, today) in [
        ("/1/limits/steps", json!(1), 6, "reached the step limit"),
        ("/5/content/text", json!("x".repeat(900)), 6, "input tokens"),
        ("/8/tool", json!("lookup"), 8, "call refund"),
        ("/12/text", json!("Other words"), 12, "end as done"),
    ] {
        let mut journal = run["journal"].clone();
        *journal.pointer_mut(pointer).unwrap() = value;
        let found = first_difference(&journal).unwrap();
        assert!(found.0 == step && found.1.contains(today), "{found:?}");
    }
}

#[tokio::test]
async fn a_difference_is_shown_and_fails_the_command() {
    let shop = Shop::start().await;
    let project = shop.project("", "");
    let (_, mut run) = run(&project, "Refund order 7").await;
    run["journal"][8]["tool"] = json!("lookup");
    let location = Location::Folder(project.path("data/store"));
    let store = nightdesk_store::open(&location, Arc::new(SystemClock))
        .await
        .unwrap();
    let records = run["journal"].as_array().unwrap().iter().map(Json::of);
    let altered = NewRun {
        id: RunId(1),
        agent: "worker".to_owned(),
        trigger: "hook".to_owned(),
        thread: None,
        parent: None,
        title: String::new(),
        is_dry: false,
        not_before: None,
        records: records.collect(),
    };
    let commit = Commit::of([Op::Enqueue(altered)]);
    store.commit(commit).await.unwrap();
    store.close().await;

    let replayed = project
        .cli(&["runs", "replay", &RunId(1).to_string()])
        .await;
    assert_eq!(replayed.code, 1);
    for words in ["differs at step 8", "Today would: call refund"] {
        assert!(replayed.stdout.contains(words), "{replayed:#?}");
    }
}

#[tokio::test]
async fn outages_approvals_steers_children_limits_and_retries_agree() {
    let shop = Shop::with(|seen| match seen.turn {
        _ if seen.index == 0 => Answer::status(503, "busy"),
        _ if seen.task.starts_with("Help") => Answer::text("Helped."),
        0 => Answer::calls([("lookup", json!({ "order": "x" })), ("refund", json!({}))]),
        1 => Answer::call("delegate", json!({ "agent": "aide", "task": "Help" })),
        2 => Answer::text("Out of steps."),
        _ => Answer::call("finish", json!({ "status": "skipped", "reason": "enough" })),
    })
    .await;
    let agent = "ask = ['refund']\ndelegates = ['aide']\nlimits = { steps = 2 }\n[agents.aide]";
    let daemon = shop.project("", agent).serve().await;
    let id = daemon.task("Refund order 7").await;
    let request = daemon.request_of(&id).await;
    daemon.json(&["runs", "steer", &id, "Be quick."]).await;
    let request = request["id"].as_str().unwrap();
    daemon.json(&["approve", request]).await;
    daemon.ended(&id, "failed").await;
    daemon.json(&["runs", "retry", &id]).await;
    let run = daemon.ended(&id, "skipped").await;

    for id in [&id, run["children"][0]["id"].as_str().unwrap()] {
        let replayed = daemon.json(&["runs", "replay", id]).await;
        assert_eq!(replayed["difference"], Value::Null);
    }
}

#[tokio::test]
async fn a_compacted_conversation_agrees() {
    let shop = Shop::with(|seen| match seen.tools_allowed && seen.index < 12 {
        true => Answer::call("lookup", json!({ "order": seen.index })).saying("word ".repeat(300)),
        false => Answer::text("Enough."),
    })
    .await;
    let project = shop
        .project("", "")
        .with("models.default", "context = 3000");
    let (id, run) = run(&project, "Look around").await;

    assert!(run["journal"].to_string().contains(r#"{"summary":"#));
    let replayed = project.json(&["runs", "replay", &id]).await;
    assert_eq!(replayed["difference"], Value::Null);
}
