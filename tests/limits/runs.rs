//! What one reply, one task and one trigger can take of the workers.

use serde_json::json;
use tokio_util::sync::CancellationToken;

use crate::harness::{Rig, assert_has, text};
use crate::support::model::{Answer, FakeModel, Protocol};
use crate::support::{Server, records};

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

#[tokio::test]
async fn thirty_two_runs_work_at_once_and_the_others_stay_queued() {
    let release = CancellationToken::new();
    let rig = Rig::script([Answer::text("Fine.").after(release.clone())]).await;
    let daemon = rig.serve("").await;
    for _ in 0..32 {
        daemon.task("Go.").await;
    }
    rig.model.wait_for(32).await;
    let (first, last) = (daemon.task("Go.").await, daemon.task("Go.").await);
    assert_eq!(daemon.run(&first).await["status"], "queued");
    assert_eq!(rig.model.requests().len(), 32);
    release.cancel();
    daemon.ended(&last, "done").await;
}

#[tokio::test]
async fn eight_reads_of_a_reply_run_at_once() {
    let calls = Answer::calls((0..20).map(|n| ("look", json!({ "n": n }))));
    let rig = Rig::script([calls, Answer::text("Seen.")]).await;
    let daemon = rig.serve("tools = ['look']").await;
    let run = daemon.ended(&daemon.task("Look.").await, "done").await;
    let journal = run["journal"].as_array().unwrap().iter();
    let at_once = journal.scan(0, |open, record| {
        *open += i32::from(record["type"] == "call_started");
        *open -= i32::from(record["type"] == "call_finished");
        Some(*open)
    });
    assert_eq!((at_once.max(), rig.paths().len()), (Some(8), 20));
}

#[tokio::test]
async fn a_reply_past_128_mib_fails_its_run_and_no_other() {
    let rig = Rig::new(|seen| match seen.task.starts_with("flood") {
        true => Answer::status(200, " ".repeat((128 << 20) + 1)),
        false => Answer::text("Fine."),
    })
    .await;
    let daemon = rig.serve("").await;
    let run = daemon.ended(&daemon.task("flood").await, "failed").await;
    assert_has(text(&run["reason"]), "the reply is larger than 128 MiB");
    daemon.ended(&daemon.task("Go.").await, "done").await;
}

#[tokio::test]
async fn a_for_each_of_more_than_a_thousand_items_fails_before_its_first_call() {
    let rig = Rig::script([Answer::hang()]).await;
    let flow = "[workflows.flow]\nsteps = [{ name = 'book', for_each = 'event.payload.items', \
        when = 'item == 0', tool = 'pay', arguments = { n = '{{ item }}' } }]";
    let project = rig.project("trusted = true\nworkflow = 'flow'", flow);
    let daemon = project.serve().await;
    let start = |count| {
        daemon.post(
            "hook",
            json!({ "text": "", "items": Vec::from_iter(0..count) }),
        )
    };
    let run = daemon.ended(&start(1001).await, "failed").await;
    assert_has(text(&run["reason"]), "1001 items, and the limit is 1000");
    assert!(rig.paths().is_empty());
    daemon.ended(&start(1000).await, "done").await;
    assert_eq!(rig.paths(), ["/pay"]);
}

#[tokio::test]
async fn knowledge_is_looked_up_by_both_ends_of_a_long_task() {
    let rig = Rig::script([Answer::text("Fine.")]).await;
    let project = rig.project("", "knowledge = ['docs']\npreload = ['knowledge']");
    for word in ["alpha", "middle", "omega"] {
        project.write(&format!("docs/{word}.md"), format!("All about {word}."));
    }
    let daemon = project.serve().await;
    for (kib, expected) in [(120, [true; 3]), (200, [true, false, true])] {
        let filler = " ".repeat(kib << 10);
        let task = format!("alpha{filler}middle{filler}omega");
        daemon.ended(&daemon.task(&task).await, "done").await;
        let found = ["alpha", "middle", "omega"]
            .map(|word| rig.last().text.contains(&format!("All about {word}")));
        assert_eq!(found, expected);
    }
}

#[tokio::test]
async fn a_run_attaches_ten_files_of_10_mib_and_is_told_of_both_limits() {
    let mut names = Vec::from_iter((0..11).map(|n| format!("{n}.txt")));
    names.insert(0, "large.txt".to_owned());
    let calls = Answer::calls(names.iter().map(|it| ("attach", json!({ "path": it }))));
    let rig = Rig::script([calls, Answer::text("Attached.")]).await;
    let project = rig.project("trusted = true", "tools = ['attach']\nworkspace = 'work'");
    (names.iter()).for_each(|name| project.write(&format!("work/{name}"), name));
    project.write("work/large.txt", vec![b'x'; (10 << 20) + 1]);
    let daemon = project.serve().await;
    daemon.ended(&daemon.task("Go.").await, "done").await;
    let results = rig.last().results;
    assert_has(&results[0], "the limit is 10485760");
    assert_has(&results[11], "No more than 10 files");
    let delivered = rig.ops.wait_for_kind("result", 1).await;
    assert_eq!(delivered[0]["files"].as_array().unwrap().len(), 10);
}

#[tokio::test]
#[ignore = "takes a minute"]
async fn a_declared_call_has_a_minute() {
    let rig = Rig::script([Answer::call("pay", json!({})), Answer::text("Unsure.")]).await;
    let rig = rig.with_tool(Server::start(|_| std::future::pending::<()>()).await);
    let daemon = rig.serve("tools = ['pay']").await;
    daemon.ended(&daemon.task("Pay.").await, "done").await;
    assert_has(&rig.last().results[0], "unknown: it timed out after 1m");
}
