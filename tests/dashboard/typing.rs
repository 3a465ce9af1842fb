//! What a person types is kept until it is sent, and is sent as it was typed.

use serde_json::json;

use super::browser::ENTER;
use super::shop::Shop;
use crate::support::records;

#[tokio::test]
async fn typed_text_outlasts_other_decisions_and_the_end_of_its_own_form() {
    let shop = Shop::open("").await;
    let (question, asked) = shop.waiting("tickets", "Exchange it").await;
    let (_, draft) = shop.waiting("reviews", "Two stars").await;
    let (_, refund) = shop.waiting("tickets", "Refund it").await;
    let browser = shop.browser().await;
    browser.fill_in(&asked, "text", "Green is").await;
    browser.fill_in(&draft, "text", "We are sorry").await;
    browser.click_in(&refund, "Approve").await;
    browser
        .until(&format!(
            "document.readyState == 'complete' && !document.querySelector('[id^={refund}]')"
        ))
        .await;
    assert_eq!(browser.value_in(&asked, "text").await, "Green is");
    assert_eq!(browser.value_in(&draft, "text").await, "We are sorry");

    shop.daemon.json(&["runs", "cancel", &question]).await;
    browser.sees("what you typed was not sent").await;
    assert_eq!(browser.value_in(&asked, "text").await, "Green is");

    let slow = shop.ticket("tickets", "Slow one").await;
    browser.emulate(390, 500, "light").await;
    shop.visit(&browser, &format!("/runs/{slow}")).await;
    browser.sees("waiting for its reply").await;
    let is_in_view = "(box => box.top > 0 && box.bottom <= innerHeight && document.body.scrollHeight > innerHeight + 200)\
                      (document.querySelector('[id^=steer] textarea').getBoundingClientRect())";
    browser.until(is_in_view).await;
    browser.fill("text", "half a thought").await;
    browser.photograph("run-live").await;
    shop.world.gate.cancel();
    assert!(
        browser
            .sees("Ended: done")
            .await
            .contains("what you typed was not sent")
    );
    assert_eq!(browser.value_in("steer", "text").await, "half a thought");
    browser.photograph("run-ended-while-typing").await;
    assert_eq!(json!(browser.complaints().await), json!([]));
}

#[tokio::test]
async fn a_draft_goes_out_as_it_was_typed_or_else_as_it_was_written() {
    let shop = Shop::open("").await;
    let browser = shop.browser().await;
    let (run, card) = shop.waiting("reviews", "Echo one\r\ntwo\rthree").await;
    let written = shop.daemon.request_of(&run).await["text"].take();
    browser.click_in(&card, "Send").await;
    assert_eq!(
        shop.world.ops.wait_for_kind("result", 1).await[0]["text"],
        written
    );
    assert_eq!(
        records(&shop.daemon.run(&run).await, "answered")[0]["decision"],
        "approved"
    );

    // A refusal shows the text again, with its first line break.
    let (run, card) = shop.waiting("reviews", "Two stars").await;
    browser.fill_in(&card, "text", "\n \n").await;
    browser.click_in(&card, "Send").await;
    browser.sees("The answer is blank").await;
    assert_eq!(browser.value_in(&card, "text").await, "\n \n");
    let typed = "Dear Ann,  \n\n    we are sorry.";
    browser.fill_in(&card, "text", typed).await;
    browser.click_in(&card, "Send").await;
    assert_eq!(
        shop.world.ops.wait_for_kind("result", 2).await[1]["text"],
        typed
    );
    browser.sees("Ended: done").await;
    shop.daemon.ended(&run, "done").await;
}

#[tokio::test]
async fn a_refused_form_or_a_bad_address_is_explained_and_keeps_what_was_typed() {
    let shop = Shop::open("").await;
    let browser = shop.browser().await;
    browser.without_scripts().await;
    for path in [
        "/runs?before=x",
        "/outbox?state=x",
        "/runs/x/prompts/y",
        "/runs/x/steer",
    ] {
        shop.visit(&browser, path).await;
        browser.sees("No page has this address").await;
    }

    shop.visit(&browser, "/triggers").await;
    browser.click_in("fire-tickets", "Fire it now").await;
    browser.fill_in("fire-tickets", "event", " ").await;
    browser.click_in("fire-tickets", "Fire").await;
    browser.sees("Give the event's body").await;
    let broken = r#"{"subject": "Slow one""#;
    browser.fill("event", broken).await;
    browser.click("Fire").await;
    browser.sees("not valid JSON").await;
    assert_eq!(browser.value_in("", "event").await, broken);
    assert_eq!(shop.daemon.api("runs").await, json!([]));
    browser.photograph("fire-refused").await;

    browser.fill("event", &format!("{broken}}}")).await;
    browser.place_of("", "Fire").await;
    browser.fill("type", ENTER).await;
    assert!(!browser.sees("Cancel run").await.contains("Dry run"));
    browser.fill("text", "Answer in German.").await;
    shop.world.gate.cancel();
    shop.world.ops.wait_for_kind("result", 1).await;
    browser.click("Steer").await;
    assert!(
        browser
            .sees("The form held")
            .await
            .contains("Answer in German.")
    );
    browser.photograph("steer-refused").await;
    browser.click("Back").await;
    browser.sees("Ended: done").await;
}
