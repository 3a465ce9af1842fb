//! Runs that are more than one agent's loop on one event.

use serde_json::json;

use super::shop::{Shop, World};

const WORKFLOW: &str = r#"
[triggers.returns]
type = "webhook"
verify = "none"
workflow = "return"
deliver = ["ops"]

[workflows.return]
approvers = ["ops"]
ask = ["refund"]
steps = [
    { name = "order", tool = "lookup", arguments = { order = "A-1042" } },
    { name = "complain", when = "false", prompt = "Complain." },
    { name = "judge", prompt = "Crash unless this is whole: {{ steps.order.text }}" },
    { name = "pay", tool = "refund", arguments = { order = "A-1042", amount = 49 } },
]
"#;

#[tokio::test]
async fn a_workflow_is_followed_retried_and_approved_without_javascript() {
    let world = World::start().await;
    let project = world.project("");
    project.configure(&(project.read("agent.toml") + WORKFLOW));
    let shop = Shop::serve(project, world).await;
    let run = shop.ticket("returns", "A lamp").await;
    shop.daemon.ended(&run, "failed").await;
    let browser = shop.browser().await;
    browser.without_scripts().await;
    shop.visit(&browser, &format!("/runs/{run}")).await;
    let shown = browser.sees("Ended: failed").await;
    for moment in [
        "Step order",
        "Desk lamp",
        "Left out: step complain",
        "A child ended: failed",
    ] {
        assert!(shown.contains(moment), "{moment}: {shown}");
    }

    shop.world.mend();
    browser.click("Retry").await;
    shop.daemon
        .run_when(&run, |run| run["ended"].is_null())
        .await;
    shop.daemon.request_of(&run).await;
    browser.reload().await;
    assert!(
        !browser
            .sees("May return call refund?")
            .await
            .contains("Steer")
    );
    browser.photograph("run-workflow").await;
    browser.click("Approve").await;
    shop.daemon.ended(&run, "done").await;
    assert_eq!(shop.refunds().len(), 1);
    browser.reload().await;
    browser.click("Its run").await;
    browser.sees("A sub-agent of return").await;
}

#[tokio::test]
async fn an_event_that_joins_a_run_shows_in_its_timeline_and_its_conversation() {
    let world = World::start().await;
    let project = world
        .project("")
        .with("triggers.tickets", "thread = 'all'\non_new = 'steer'");
    let shop = Shop::serve(project, world).await;
    let run = shop.ticket("tickets", "Slow delivery").await;
    shop.world.model.wait_for(1).await;
    assert_eq!(shop.ticket("tickets", "It is the blue one").await, run);
    shop.world.gate.cancel();
    shop.daemon.ended(&run, "done").await;
    let browser = shop.browser().await;
    shop.visit(&browser, &format!("/runs/{run}")).await;
    browser.sees("A further event has joined").await;
    let shows_it = "['#timeline', '#conversation'].map(it => document.querySelector(it).innerText.includes('It is the blue one'))";
    assert_eq!(browser.evaluate(shows_it).await, json!([true, true]));
    browser.photograph("run-joined").await;
}
