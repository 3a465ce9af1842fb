//! What a good night never shows: rare records, and parts that are out of service.

use jiff::Timestamp;
use nightdesk_core::id::RunId;
use nightdesk_core::run::Entry;
use nightdesk_core::store::{Commit, Json, NewRun, Op};
use serde_json::{Value, json};

use super::shop::{Shop, World, store_of};
use crate::support::{clear_of_midnight, eventually, free_port};

#[tokio::test]
async fn a_timeline_has_words_for_the_rare_records_too() {
    let (now, id) = (Timestamp::now(), RunId(1));
    let event =
        json!({ "id": "1", "trigger": "tickets", "type": "ticket", "time": now, "payload": null });
    let allowance = json!({ "tokens": 1, "usd": null });
    let started = json!({ "type": "call_started", "call": 0, "tool": "edit", "effect": "read" });
    let story = json!([
        [{ "type": "arrived", "event": event, "task": null, "untrusted": false }, "Event ticket"],
        [{ "type": "isolated", "crashes": 2 }, "after 2 crashes"],
        [{ "type": "model_failed", "setback": "outage", "error": "no route", "usage": {}, "millis": 0 }, "no route"],
        [{ "type": "asking", "model": "spare", "purpose": { "summary": 0 }, "reserved": {}, "fallback": "a 503" }, "Summary by spare"],
        [{ "type": "replied", "turn": {}, "stop": "length", "usage": {}, "millis": 61_000 }, "1 min 1 s"],
        [{ "type": "compacted", "how": "cut", "bytes": 9 }, "context was shortened"],
        [{ "type": "stepped", "step": 0, "name": "tidy", "calls": [{ "id": "1", "name": "edit", "arguments": {} }] }, "Step tidy"],
        [started, "Tool edit"],
        [started, "Tool edit"],
        [{ "type": "call_finished", "call": 0, "tool": "edit", "fate": "unknown", "content": { "text": "x".repeat(50_000) },
           "untrusted": false, "diff": "+ a line", "millis": 1 }, "30000 bytes cut"],
        [{ "type": "noted", "voice": { "harness": "repeats" }, "text": "Again?", "untrusted": false }, "A note to the model"],
        [{ "type": "noted", "voice": "event", "text": "More", "untrusted": true }, "A further event"],
        [{ "type": "delegated", "child": id, "agent": "critic", "errand": "review", "allowance": allowance }, "Review by critic"],
        [{ "type": "planned", "plan": [{ "task": "Sweep up", "done": true }] }, "Sweep up"],
        [{ "type": "attached", "name": "a.pdf", "media_type": "application/pdf", "blob": "a" }, "Attached a.pdf"],
        [{ "type": "follow_up_set", "run": id, "due": now }, "A follow-up is set"],
        [{ "type": "checked", "failure": null, "millis": 0, "is_left_out": true }, "The check was not run"],
        [{ "type": "checked", "failure": "2 tests failed", "millis": 5 }, "2 tests failed"],
        [{ "type": "reminded" }, "were reminded"],
        [{ "type": "retried", "limits": {} }, "Retried"],
    ]);
    let story = story.as_array().unwrap();
    let stored = |line: &Value| {
        let mut entry = line[0].clone();
        entry["at"] = json!(now);
        Json::of(&serde_json::from_value::<Entry>(entry).unwrap())
    };
    let world = World::start().await;
    let project = world.project("");
    let store = store_of(&project).await;
    let run = NewRun {
        id,
        agent: "one that no worker claims".to_owned(),
        trigger: "tickets".to_owned(),
        thread: None,
        parent: None,
        title: String::new(),
        is_dry: false,
        not_before: None,
        records: story.iter().map(stored).collect(),
    };
    store.commit(Commit::of([Op::Enqueue(run)])).await.unwrap();
    store.close().await;

    let page = Shop::serve(project, world)
        .await
        .get(&format!("/runs/{id}"))
        .await;
    for line in story {
        assert!(page.contains(line[1].as_str().unwrap()), "{}", line[1]);
    }
    assert_eq!(page.matches("Tool edit").count(), 1);
    assert!(page.contains("The output limit cut it off."));
    assert!(page.contains("its outcome is unknown") && page.contains("+ a line"));
}

#[tokio::test]
async fn a_failing_trigger_and_model_need_a_person_and_are_down_in_the_metrics() {
    clear_of_midnight().await;
    let world = World::start().await;
    let (project, closed) = (world.project(""), free_port());
    let more = format!(
        "[triggers.inbox]\ntype = 'mail'\nagent = 'reporter'\nallow = ['*']\nauthenticate = false\n\
         imap = {{ host = '127.0.0.1', port = {closed}, tls = 'none', user = 'desk', password = 'password' }}\n\
         [models.gone]\nmodel = 'gone'\nbase_url = 'http://127.0.0.1:{closed}/v1'\n\
         [models.free]\n{}",
        world.model.config()
    );
    let config = project.read("agent.toml");
    let config = config.replace("limits = { usd_per_day = 0.5 }", "model = 'gone'");
    project
        .configure(&(config.replace("limits = { usd_per_day = 2.0 }", "model = 'free'") + &more));
    let shop = Shop::serve(project, world).await;
    shop.daemon
        .ended(&shop.ticket("tickets", "Hello").await, "done")
        .await;
    shop.ticket("reports", "Sales").await;

    let page = eventually("both to need a person", async || {
        let page = shop.get("/").await;
        (page.contains("The trigger inbox") && page.contains("The model gone")).then_some(page)
    })
    .await;
    assert!(page.contains("2.1k of 20M tokens today"), "{page}");
    assert!(shop.get("/triggers").await.contains("text problem"));
    let metrics = shop.get("/metrics").await;
    assert!(
        metrics.contains("trigger_up{trigger=\"inbox\"} 0"),
        "{metrics}"
    );
    assert!(metrics.contains("model_up{model=\"gone\"} 0"), "{metrics}");
}
