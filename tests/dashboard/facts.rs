//! The pages' numbers and words agree with what happened.

use serde_json::json;

use super::shop::{Shop, World};
use crate::support::{clear_of_midnight, eventually};

#[tokio::test]
async fn a_dismissed_failure_needs_nobody_until_it_fails_again() {
    let shop = Shop::open("").await;
    let mut failed = Vec::new();
    for number in 1..=7 {
        failed.push(shop.ticket("tickets", &format!("Crash {number}")).await);
        shop.daemon.ended(failed.last().unwrap(), "failed").await;
    }
    let browser = shop.browser().await;
    browser
        .click_in(&format!("failed-{}", failed[6]), "Dismiss")
        .await;
    for run in &failed[1..6] {
        shop.daemon.json(&["runs", "dismiss", run]).await;
    }
    let listed = "[...document.querySelectorAll('[id^=failed-] a')].map(it => it.innerText).join()";
    browser.until(&format!("{listed} == 'Crash 1'")).await;
    browser.click("Crash 1").await;
    browser.click_in("run-head", "Dismiss").await;
    browser.sees("dismissed by dashboard:tester").await;
    browser.click("Overview").await;
    browser.sees("Nothing needs you").await;

    // The alerts after the first are gathered for a digest, and are not in the outbox.
    eventually("the first alert alone to be sent", async || {
        let status = shop.daemon.api("status").await;
        (status["queued_alerts"] == 6 && status["pending_deliveries"] == 0).then_some(())
    })
    .await;
    browser.sees("0 to send").await;
    assert_eq!(shop.daemon.api("outbox?state=pending").await, json!([]));
    assert_eq!(shop.daemon.api("outbox?limit=1").await[0]["kind"], "alert");

    shop.daemon.json(&["runs", "retry", &failed[2]]).await;
    browser.until(&format!("{listed} == 'Crash 3'")).await;
    let (waiting, _) = shop.waiting("tickets", "Refund it").await;
    let refused = shop.daemon.cli(&["runs", "dismiss", &waiting]).await;
    assert!(refused.stderr.contains("only a failed one"), "{refused:?}");
}

#[tokio::test]
async fn a_dry_run_is_marked_wherever_it_shows_and_needs_nobody() {
    clear_of_midnight().await;
    let shop = Shop::open("").await;
    shop.daemon
        .write("event.json", r#"{"subject": "Crash in a trial"}"#);
    shop.daemon
        .cli(&["run", "tickets", "--event", "event.json", "--dry-run"])
        .await;
    let browser = shop.browser().await;
    let shown = browser.sees("dry run").await;
    assert!(
        shown.contains("Nothing needs you") && shown.contains("0 ended today"),
        "{shown}"
    );
    browser.click("Runs").await;
    browser.sees("dry run").await;
    browser.photograph("runs-dry").await;
    browser.click("Crash in a trial").await;
    browser.sees("Dry run: Crash in a trial").await;
    assert!(
        shop.daemon
            .cli(&["runs", "list"])
            .await
            .stdout
            .contains("failed (dry run)")
    );
}

#[tokio::test]
async fn the_filter_agrees_with_its_runs_after_going_back_and_a_search_stays_current() {
    let shop = Shop::open("").await;
    shop.daemon
        .ended(&shop.ticket("tickets", "Crash one").await, "failed")
        .await;
    let browser = shop.browser().await;
    browser.click("Runs").await;
    for status in ["failed", "waiting"] {
        browser.click(status).await;
        browser.click("Show").await;
        browser
            .until(&format!("location.search.includes('{status}')"))
            .await;
    }
    browser.back().await;
    browser.sees("Crash one").await;
    browser.until("document.readyState == 'complete'").await;
    // The browser fills a form in again some time after the page has loaded.
    shop.ticket("tickets", "Crash two").await;
    browser.sees("Crash two").await;
    assert_eq!(
        browser
            .evaluate("document.querySelector('[name=status]').value")
            .await,
        "failed"
    );

    shop.visit(&browser, "/runs?search=three").await;
    browser.sees("No run matches").await;
    shop.ticket("tickets", "Crash three").await;
    browser.sees("Crash three").await;
}

#[tokio::test]
async fn a_cancelled_parent_counts_its_childs_cost_and_says_what_is_estimated() {
    let shop = Shop::open("").await;
    let parent = shop.ticket("tickets", "Entrust it").await;
    shop.world.model.wait_for(3).await;
    let browser = shop.browser().await;
    shop.visit(&browser, &format!("/runs/{parent}")).await;
    browser.click("Cancel run").await;
    let run = shop
        .daemon
        .run_when(&parent, |run| run["children"][0]["status"] == "cancelled")
        .await;
    let run = shop.daemon.run(run["id"].as_str().unwrap()).await;
    let (own, childs) = (&run["usage"], &run["children"][0]["usage"]);
    assert_eq!(
        own["input_tokens"],
        2_000 + childs["input_tokens"].as_u64().unwrap()
    );
    assert_eq!(own["is_estimate"], true);
    let cost = nightdesk_core::usage::Usd::from(own["usd"].as_f64().unwrap());
    browser.sees(&format!("about {cost}")).await;

    browser.click("Linger over it.").await;
    let shown = browser.sees("A sub-agent of support, in Entrust it").await;
    assert!(
        shown.contains("all that was reserved for it counts as spent"),
        "{shown}"
    );
    browser.photograph("run-child").await;
    browser.click("Runs").await;
    browser.sees(&format!("{cost}, estimated")).await;
}

#[tokio::test]
async fn a_run_at_its_step_limit_and_a_paused_schedule_promise_no_more() {
    let world = World::start().await;
    let project = world.project("");
    let config = project.read("agent.toml");
    project.configure(&config.replace("usd_per_day = 2.0", "steps = 1"));
    let shop = Shop::serve(project, world).await;
    let run = shop.ticket("tickets", "Where is it?").await;
    shop.daemon.ended(&run, "failed").await;
    let browser = shop.browser().await;
    shop.visit(&browser, &format!("/runs/{run}")).await;
    browser.sees("1 of 1, and a last word").await;

    for target in ["digest", "reporter", "all"] {
        shop.visit(&browser, "/triggers").await;
        browser.sees("· next").await;
        shop.daemon.json(&["pause", target]).await;
        shop.visit(&browser, "/triggers").await;
        assert!(!browser.sees("digest").await.contains("· next"), "{target}");
        shop.visit(&browser, "/").await;
        browser.sees("Nothing is due to fire").await;
        shop.daemon.json(&["resume", target]).await;
    }
}

#[tokio::test]
async fn tables_code_and_whole_messages_can_be_read_on_a_phone() {
    let shop = Shop::open("public_url = 'https://desk.example.com'").await;
    let run = shop.ticket("reports", "Tabulate the returns").await;
    shop.daemon
        .run_when(&run, |run| run["deliveries"][0]["state"] == "dead")
        .await;
    let browser = shop.browser().await;
    browser.emulate(390, 800, "light").await;
    shop.visit(&browser, &format!("/runs/{run}")).await;
    let cells = "[...document.querySelectorAll('#result td')].map(it => it.innerText)";
    assert_eq!(
        browser.evaluate(cells).await,
        json!([
            "Desk lamp",
            "1,204",
            "1,198",
            "61",
            "$2,989.00",
            "<b>broken</b>",
            "one cell too many"
        ])
    );
    let scrolls = "[...document.querySelectorAll('#result .wide')].map(it => it.scrollWidth > it.clientWidth)";
    assert_eq!(browser.evaluate(scrolls).await, json!([true, true]));
    browser.photograph("run-table").await;

    shop.waiting("tickets", "Refund it").await;
    let link = shop.world.ops.wait_for_kind("approval", 1).await.remove(0)["link"].take();
    let signature = link.as_str().unwrap().rsplit('/').next().unwrap();
    assert!(
        !shop.get("/outbox").await.contains(signature),
        "a viewer could decide with it"
    );
    shop.visit(&browser, "/outbox").await;
    assert!(
        !browser
            .sees("Tabulate the returns")
            .await
            .contains("That is all.")
    );
    browser
        .evaluate("document.querySelectorAll('details').forEach(it => it.open = true)")
        .await;
    browser.sees("That is all.").await;
    browser.photograph("outbox-open").await;
    browser.click("Drop").await;
    browser.sees("dropped it after").await;
}
