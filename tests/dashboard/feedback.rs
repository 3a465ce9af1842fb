//! Rating, marking and forgetting in a browser, the report's page, and the link below a result.

use nightdesk_core::report::tally::{Review, Tally, Work};
use nightdesk_core::store::{Commit, Status};
use serde_json::json;

use super::browser::Browser;
use super::shop::{Shop, World};

#[tokio::test]
async fn a_person_rates_a_run_marks_the_example_and_forgets_its_sender() {
    let world = World::start().await;
    let project = world.project("").with("agents.support", "examples = 3");
    let shop = Shop::serve(project.with("triggers.tickets", "sender = 'ann'"), world).await;
    let run = shop
        .ticket("tickets", "Lamp <b>broken</b>, says Ann Lee")
        .await;
    shop.daemon.ended(&run, "done").await;
    let browser = shop.browser().await;
    shop.visit(&browser, &format!("/runs/{run}")).await;
    browser.click("Rate this run").await;
    browser.fill("answer", "We send a new one.").await;
    browser.photograph("rating").await;
    browser.click("It was wrong").await;
    let page = browser
        .sees("Other senders' runs will read this text")
        .await;
    assert!(page.contains("Lamp <b>broken</b>, says Ann Lee"));
    browser.fill("task", "Lamp broken").await;
    browser.click("Mark as an example").await;
    browser.sees("It is an example").await;
    browser.photograph("correction").await;

    let reader = shop.ticket("tickets", "Lamp cracked").await;
    shop.daemon.ended(&reader, "done").await;
    let seen = shop.world.model.requests().pop().unwrap().text;
    assert!(
        seen.contains("We send a new one.") && !seen.contains("Ann Lee"),
        "{seen}"
    );
    shop.visit(&browser, &format!("/runs/{reader}")).await;
    browser.sees("the nearest first").await;
    assert!(
        shop.get("/feedback/cases")
            .await
            .contains("We send a new one.")
    );

    browser.click("Feedback").await;
    browser.sees("Forget a sender").await;
    browser.photograph("corrections").await;
    browser.fill("sender", "ann").await;
    browser.click("Show what would be erased").await;
    browser.sees("This would erase").await;
    browser.photograph("forget").await;
    assert_eq!(shop.daemon.api("runs").await.as_array().unwrap().len(), 2);
    browser.click("Erase for good").await;
    browser.sees("Erased, of user:ann").await;
    assert_eq!(shop.daemon.api("runs").await, json!([]));
    assert_eq!(browser.complaints().await.len(), 0);
}

#[tokio::test]
async fn the_report_plots_each_week_with_its_interval() {
    let world = World::start().await;
    let project = world.project("");
    let store = super::shop::store_of(&project).await;
    for (weeks_ago, unchanged) in [(3, 5), (2, 12), (0, 19)] {
        let at = jiff::Timestamp::now() - std::time::Duration::from_hours(24 * 7 * weeks_ago);
        let counts = [
            (Tally::Ended(Status::Done), 20),
            (Tally::Waits, 20),
            (Tally::WaitedSeconds, 20 * 600),
            (Tally::Reviewed(Work::Draft, Review::Unchanged), unchanged),
            (
                Tally::Reviewed(Work::Draft, Review::Changed),
                20 - unchanged,
            ),
        ];
        let ops = counts.map(|(tally, amount)| tally.add(amount, "support", at));
        store.commit(Commit::of(ops)).await.unwrap();
    }
    store.close().await;
    let shop = Shop::serve(project, world).await;
    let browser = shop.browser().await;
    browser.click("Report").await;
    let page = browser
        .sees("Drafts approved unchanged: 60% (47 to 72)")
        .await;
    assert!(
        page.contains("95% (76 to 100)") && page.contains("10 min"),
        "{page}"
    );
    assert_eq!(
        browser
            .evaluate("document.querySelectorAll('line.interval').length")
            .await,
        3
    );
    browser.photograph("report").await;
}

#[tokio::test]
async fn the_link_below_a_result_rates_that_run_and_marks_nothing() {
    let world = World::start().await;
    let project = world.project("public_url = 'https://desk.example.com'");
    let config = project.read("agent.toml");
    project.configure(&config.replacen(
        r#"deliver = ["ops"]"#,
        "deliver = [{ channel = 'ops', feedback = true }]",
        1,
    ));
    let shop = Shop::serve(project, world).await;
    let run = shop.ticket("tickets", "Hello").await;
    let result = shop.world.ops.wait_for_kind("result", 1).await.remove(0);
    let link = result["feedback_link"].as_str().unwrap();
    assert!(result["text"].as_str().unwrap().contains(link));
    let link = link.replace("https://desk.example.com", &shop.daemon.url);

    let browser = Browser::start().await;
    browser.open(&link).await;
    browser.fill("note", "Too curt.").await;
    browser.photograph("rating-link").await;
    assert_eq!(shop.daemon.api("feedback").await, json!([]));
    browser.click("It was wrong").await;
    browser.sees("Thank you").await;
    let kept = &shop.daemon.api("feedback").await[0];
    assert_eq!(
        json!([kept["run"], kept["by"], kept["note"]]),
        json!([run, "link", "Too curt."])
    );

    let other = shop.ticket("reviews", "Hello").await;
    let http = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .build()
        .unwrap();
    let form = [("verdict", "good"), ("example", "true")];
    for (link, status) in [(link.replace(&run, &other), 404), (link.clone(), 200)] {
        assert_eq!(
            http.post(link).form(&form).send().await.unwrap().status(),
            status
        );
    }
    assert_eq!(shop.daemon.api("feedback?examples=true").await, json!([]));

    shop.daemon
        .json(&["feedback", "mark", kept["id"].as_str().unwrap()])
        .await;
    assert_eq!(
        http.post(link).form(&form).send().await.unwrap().status(),
        409
    );
    assert_eq!(
        shop.daemon.api("feedback?examples=true").await[0]["id"],
        kept["id"]
    );
}
