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

const BOOKS: &str = r#"
[triggers.books]
type = "webhook"
verify = "none"
workflow = "books"
deliver = ["ops"]

[workflows.books]
approvers = ["ops"]
ask = ["refund"]
steps = [
    { name = "order", tool = "lookup", arguments = { order = "A-1042" } },
    { name = "complain", when = "false", prompt = "Complain." },
    { name = "read", for_each = "['Fine', 'Crash <b>one</b>']", prompt = "Read: {{ item }}" },
    { name = "pay", for_each = "[10, 20]", tool = "refund", arguments = { order = "{{ steps.read.text }}", amount = "{{ item }}" } },
]
"#;

#[tokio::test]
async fn a_failed_workflow_shows_its_steps_and_items_and_can_be_finished_in_each_way() {
    let world = World::start().await;
    let project = world.project("");
    project.configure(&(project.read("agent.toml") + BOOKS));
    let shop = Shop::serve(project, world).await;
    let browser = shop.browser().await;
    let failed_run = async |subject| {
        let run = shop.ticket("books", subject).await;
        shop.daemon.ended(&run, "failed").await;
        shop.visit(&browser, &format!("/runs/{run}")).await;
        run
    };
    let states = "[...document.querySelectorAll('#steps .badge')].map(it => it.textContent).join()";
    let waits_for_two = "document.querySelectorAll('form.asks').length == 2";

    let run = failed_run("Supplied").await;
    let expected = "done,left out,failed,done,failed,pending";
    assert_eq!(browser.evaluate(states).await, expected);
    let steps = "document.querySelector('#steps').innerText";
    let steps = browser.evaluate(steps).await.to_string();
    assert!(steps.contains("Read: Crash <b>one</b>"), "{steps}");
    assert!(steps.contains("The image could not be read"), "{steps}");
    browser.photograph("run-workflow-failed").await;
    browser.fill("result", "Read by hand").await;
    browser.click("Use this result").await;
    browser.until(waits_for_two).await;
    browser.photograph("run-workflow-asks").await;
    for left in [1, 0] {
        browser.click("Approve").await;
        let cards = format!("document.querySelectorAll('form.asks').length == {left}");
        browser.until(&cards).await;
    }
    shop.daemon.ended(&run, "done").await;
    let refunds = shop.refunds();
    assert_eq!(refunds.len(), 2);
    assert!(refunds[0].to_string().contains("Read by hand"));

    failed_run("Skipped").await;
    browser.click("Skip what failed").await;
    browser.until(waits_for_two).await;
    let expected = "done,left out,skipped,done,skipped,waiting,waiting,waiting";
    assert_eq!(browser.evaluate(states).await, expected);

    failed_run("From the start").await;
    let look_ups = || shop.world.tools.received().len();
    let before = look_ups();
    shop.world.mend();
    browser.click("Go on from there").await;
    browser.until(waits_for_two).await;
    assert_eq!(look_ups(), before + 1);
}
