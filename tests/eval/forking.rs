//! `runs fork`

use serde_json::{Value, json};

use super::shop::{ORDER, RECEIPT, Shop, instructed, run};
use crate::support::model::{Answer, FakeModel, Protocol};
use crate::support::records;

/// The step at which the model asked for the refund.
const SECOND_TURN: &str = "7";

#[tokio::test]
async fn it_goes_on_with_todays_instructions_and_repeats_no_change() {
    let shop = Shop::start().await;
    let project = shop.project("precheck = ['sh', '-c', 'echo >> prechecks']", "");
    let (id, _) = run(&project, "Refund order 7").await;
    project.write("agent.toml", instructed(&project, "Be polite."));

    let fork = project
        .json(&["runs", "fork", &id, "--at", SECOND_TURN])
        .await;
    assert_eq!(fork["text"], format!("Thank you. {RECEIPT}"));
    assert_eq!(fork["usage"]["input_tokens"], 200);
    assert_eq!(shop.touched(), [1; 3]);
    assert_eq!(project.read("prechecks"), "\n");
    let requests = shop.model.requests();
    assert_eq!(requests[3].text, requests[1].text);
    assert_eq!(requests[3].results, [ORDER]);

    let fork = fork["id"].as_str().unwrap();
    let replayed = project.json(&["runs", "replay", fork]).await;
    assert_eq!(replayed["difference"], Value::Null);
    let source = project.json(&["runs", "show", &id]).await;
    assert_eq!(source["text"], RECEIPT);
}

#[tokio::test]
async fn from_the_start_reads_are_real_and_live_makes_all_real() {
    let shop = Shop::start().await;
    let project = shop.project("", "");
    let (id, _) = run(&project, "Refund order 7").await;

    project.json(&["runs", "fork", &id, "--at", "0"]).await;
    assert_eq!(shop.touched(), [2, 1, 1]);
    project
        .cli(&["runs", "fork", &id, "--at", SECOND_TURN, "--live"])
        .await;
    let daemon = project.serve().await;
    let request = daemon.api("approvals").await[0].clone();
    daemon
        .json(&["approve", request["id"].as_str().unwrap()])
        .await;
    daemon.ended(request["run"].as_str().unwrap(), "done").await;
    daemon.outbox_settled().await;
    // The receiver got both results, and the alert about the approval.
    assert_eq!(shop.touched(), [2, 2, 3]);
}

#[tokio::test]
async fn a_daemon_asks_a_model_that_no_agent_uses_and_stubs_its_new_change() {
    let shop = Shop::start().await;
    let other = FakeModel::start(Protocol::Anthropic, |seen| match seen.turn {
        1 => Answer::call("refund", json!({ "order": 99 })),
        _ => Answer::text(&seen.last),
    })
    .await;
    let project = shop.project("", &format!("[models.other]\n{}", other.config()));
    let daemon = project.serve().await;
    let id = daemon.task("Refund order 7").await;
    shop.receiver.wait_for(1).await;

    let fork = daemon
        .json(&["runs", "fork", &id, "--at", SECOND_TURN, "--model", "other"])
        .await;
    assert!(fork["text"].as_str().unwrap().contains("was not made"));
    assert_eq!(records(&fork, "asking")[0]["model"], "other");
    assert_eq!((shop.model.requests().len(), shop.touched()), (3, [1; 3]));
    assert_eq!(fork["deliveries"], json!([]));

    for (flags, complaint) in [
        (["--at", "99", "--model", "other"], "last step is 12"),
        (["--at", "7", "--model", "othr"], "did you mean `other`?"),
    ] {
        let refused = daemon
            .cli(&[&["runs", "fork", &id], &flags[..]].concat())
            .await;
        assert_eq!(refused.code, 2);
        assert!(refused.stderr.contains(complaint), "{refused:#?}");
    }
}

#[tokio::test]
async fn a_live_fork_stays_untrusted() {
    let shop = Shop::start().await;
    let project = shop.project("", "");
    let (id, _) = run(&project, "Refund order 7").await;
    let config = project.read("agent.toml");
    project.write("agent.toml", config.replace("allow_untrusted", "# "));

    project
        .cli(&["runs", "fork", &id, "--at", SECOND_TURN, "--live"])
        .await;
    let waiting = project.json(&["approvals", "list"]).await;
    assert_eq!(waiting[0]["tool"], "refund");
    assert_eq!(shop.refunds.received().len(), 1);
}
