//! Every button, pressed in Chromium. One browser serves them all, as it is slow to start.

use super::browser::Browser;
use super::shop::Shop;
use crate::support::eventually;

#[tokio::test]
async fn each_button_does_what_it_says() {
    let shop = Shop::open("").await;
    let browser = shop.browser().await;
    deny(&shop, &browser).await;
    answer(&shop, &browser).await;
    edit_a_draft(&shop, &browser).await;
    cancel(&shop, &browser).await;
    steer(&shop, &browser).await;
    retry_and_resend(&shop, &browser).await;
    pause_and_resume(&shop, &browser).await;
    fire(&shop, &browser).await;
}

/// Starts a run, and opens its page once that shows `words`.
async fn watch(
    shop: &Shop,
    browser: &Browser,
    trigger: &str,
    subject: &str,
    words: &str,
) -> String {
    let id = shop.ticket(trigger, subject).await;
    shop.visit(browser, &format!("/runs/{id}")).await;
    browser.sees(words).await;
    id
}

fn last_words_to_model(shop: &Shop) -> String {
    shop.world.model.requests().pop().unwrap().last
}

async fn deny(shop: &Shop, browser: &Browser) {
    watch(shop, browser, "tickets", "Refund it", "May support call").await;
    browser.fill("text", "Offer a voucher.").await;
    browser.click("Deny").await;
    browser.sees("Ended: done").await;
    assert!(last_words_to_model(shop).contains("Offer a voucher."));
    assert!(
        shop.world
            .tools
            .received()
            .iter()
            .all(|call| call.uri.path() == "/lookup")
    );
}

async fn answer(shop: &Shop, browser: &Browser) {
    watch(shop, browser, "tickets", "Exchange it", "A question from").await;
    browser.fill("text", "Green is fine.").await;
    browser.click("Answer").await;
    browser.sees("Ended: done").await;
    assert!(last_words_to_model(shop).contains("Green is fine."));
}

async fn edit_a_draft(shop: &Shop, browser: &Browser) {
    watch(shop, browser, "reviews", "Two stars", "send this draft?").await;
    browser
        .fill("text", "We are sorry.\nIt will not happen again.")
        .await;
    browser.click("Send").await;
    let results = shop.world.ops.wait_for_kind("result", 3).await;
    let edited = "We are sorry.\nIt will not happen again.";
    assert!(
        results.iter().any(|result| result["text"] == edited),
        "{results:?}"
    );
    browser.sees("Ended: done").await;
}

async fn cancel(shop: &Shop, browser: &Browser) {
    let id = watch(
        shop,
        browser,
        "tickets",
        "Slow one",
        "waiting for its reply",
    )
    .await;
    browser.click("Cancel run").await;
    browser.sees("dashboard:tester cancelled it").await;
    shop.daemon.ended(&id, "cancelled").await;
}

async fn steer(shop: &Shop, browser: &Browser) {
    watch(
        shop,
        browser,
        "tickets",
        "Slow two",
        "waiting for its reply",
    )
    .await;
    browser.fill("text", "Answer in German.").await;
    browser.click("Steer").await;
    browser
        .sees("The agent reads it before its next turn")
        .await;
    shop.world.gate.cancel();
    assert!(
        browser
            .sees("Ended: done")
            .await
            .contains("Steered by dashboard:tester")
    );
    assert!(last_words_to_model(shop).contains("Answer in German."));
}

async fn retry_and_resend(shop: &Shop, browser: &Browser) {
    let report = shop.ticket("reports", "Sales").await;
    let delivery_is = async |state: &str| {
        shop.daemon
            .run_when(&report, |run| run["deliveries"][0]["state"] == state)
            .await
    };
    delivery_is("dead").await;
    watch(shop, browser, "tickets", "Crash", "Ended: failed").await;
    shop.world.mend();
    browser.click("Retry").await;
    browser.sees("Ended: done").await;

    shop.visit(browser, "/outbox?state=dead").await;
    browser.click("Send again").await;
    browser.sees("No delivery is here").await;
    delivery_is("sent").await;
}

async fn pause_and_resume(shop: &Shop, browser: &Browser) {
    shop.visit(browser, "/triggers").await;
    browser.click("Pause").await;
    browser.sees("paused").await;
    assert_eq!(
        shop.daemon.api("status").await["paused"][0]["name"],
        "digest"
    );
    browser.click("Overview").await;
    browser.sees("The trigger digest").await;
    browser.click("Resume").await;
    browser.sees("Nothing needs you").await;
}

async fn fire(shop: &Shop, browser: &Browser) {
    shop.visit(browser, "/triggers").await;
    browser.click("Fire it now").await;
    browser.click("Dry run").await;
    let shown = browser.sees("Ended: done").await;
    assert!(
        shown.contains("Dry run: Write the digest.") && !shown.contains("Deliveries"),
        "{shown}"
    );

    shop.visit(browser, "/triggers").await;
    let only_tickets = "[...document.querySelectorAll('[id^=fire-]')].forEach(it => \
                        it.id == 'fire-tickets' ? it.open = true : it.replaceChildren())";
    browser.evaluate(only_tickets).await;
    browser
        .fill("event", r#"{"subject": "Typed by hand"}"#)
        .await;
    browser.click("Fire").await;
    assert!(browser.sees("Ended: done").await.contains("Typed by hand"));
    eventually("its result", async || {
        let results = shop.world.ops.of_kind("result");
        results
            .into_iter()
            .find(|result| result["title"] == "Typed by hand")
    })
    .await;
}
