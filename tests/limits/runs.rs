//! What one reply, and one trigger, can take of the workers.

use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::harness::{Rig, assert_has};
use crate::support::model::{Answer, FakeModel, Protocol};
use crate::support::records;

#[tokio::test]
async fn of_a_reply_with_thousands_of_calls_a_hundred_are_made_and_the_model_is_told() {
    let calls = Answer::calls((0..2_000).map(|n| ("pay", json!({ "n": n }))));
    let rig = Rig::script([calls.usage(10, 10), Answer::text("Paid.")]).await;
    let daemon = rig.serve("tools = ['pay']").await;
    let id = daemon.task("Pay.").await;
    let run = daemon.ended(&id, "done").await;
    let paid = rig
        .tool
        .received()
        .into_iter()
        .map(|it| it.json()["n"].take());
    assert_eq!(Vec::from_iter(paid), Vec::from_iter(0..100));
    assert_has(&rig.last().last, "2000 tool calls, and the limit is 100");
    assert_eq!(records(&run, "noted").len(), 1);
    assert_eq!(daemon.cli(&["runs", "replay", &id]).await.code, 0);
}

#[tokio::test]
async fn a_flood_does_not_delay_a_quiet_trigger_of_the_same_agent() {
    let release = CancellationToken::new();
    let rig = Rig::script([Answer::text("Fine.").after(release.clone())]).await;
    let quiet =
        "[triggers.quiet]\ntype = 'webhook'\nverify = 'none'\nagent = 'worker'\nprompt = 'Quiet.'";
    let project = rig
        .project("", quiet)
        .with("models.default", "concurrency = 1");
    let daemon = project.serve().await;
    for _ in 0..50 {
        daemon.task("Flood.").await;
    }
    let id = daemon.post("quiet", json!({})).await;
    release.cancel();
    daemon.ended(&id, "done").await;
    let requests = rig.model.requests();
    let place = requests.iter().position(|it| it.task.starts_with("Quiet."));
    assert!(place.unwrap() <= 3, "{place:?}");
}

#[tokio::test]
async fn every_protocol_takes_the_shortened_turn_back() {
    for protocol in Protocol::ALL {
        let calls = Answer::calls((0..101).map(|n| ("unknown", json!({ "n": n }))));
        let model = FakeModel::script_on(protocol, vec![calls, Answer::text("Fine.")]).await;
        let rig = Rig {
            model,
            ..Rig::script([Answer::hang()]).await
        };
        let daemon = rig.serve("tools = ['pay']").await;
        daemon.ended(&daemon.task("Go.").await, "done").await;
        assert_eq!(rig.last().results.len(), 100);
    }
}
