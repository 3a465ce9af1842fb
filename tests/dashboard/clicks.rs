//! A click does only what the person has seen in that place, and does it once.

use axum::http::Method;
use serde_json::json;

use super::shop::{Shop, TOKEN};
use crate::support::{eventually, records};

#[tokio::test]
async fn the_second_of_two_clicks_does_not_press_what_has_taken_the_place() {
    let shop = Shop::open("").await;
    let (first, card) = shop.waiting("tickets", "Refund one").await;
    let (second, _) = shop.waiting("tickets", "Refund two").await;
    let browser = shop.browser().await;
    browser.without_scripts().await;
    let double_click = async |part: &str, label: &str, then: &str, successor: &str| {
        let place = browser.place_of(part, label).await;
        browser.evaluate("window.isOld = true").await;
        browser.hold_time(true).await;
        browser.click_at(place).await;
        browser
            .until("!window.isOld && document.readyState == 'complete'")
            .await;
        browser.sees(then).await;
        browser.finds_at(place, successor).await;
        browser.click_at(place).await;
        browser.hold_time(false).await;
    };

    double_click(&card, "Approve", "Refund two", "Approve").await;
    browser.click("Deny").await;
    shop.daemon.ended(&first, "done").await;
    let run = shop.daemon.ended(&second, "done").await;
    assert_eq!(records(&run, "answered")[0]["decision"], "denied");
    assert_eq!(shop.refunds().len(), 1);

    let slow = shop.ticket("tickets", "Slow one").await;
    shop.visit(&browser, &format!("/runs/{slow}")).await;
    double_click("", "Cancel run", "cancelled it", "Retry").await;
    browser.place_of("", "Retry").await;
    assert!(records(&shop.daemon.run(&slow).await, "retried").is_empty());

    shop.visit(&browser, "/triggers").await;
    double_click("", "Pause", "paused", "Resume").await;
    browser.place_of("", "Resume").await;
    assert_eq!(
        shop.daemon.api("status").await["paused"][0]["name"],
        "digest"
    );
}

#[tokio::test]
async fn a_button_that_slides_under_the_pointer_takes_no_click() {
    let shop = Shop::open("").await;
    let (first, card) = shop.waiting("tickets", "Refund one").await;
    let (second, next_card) = shop.waiting("tickets", "Refund two").await;
    let browser = shop.browser().await;
    browser.place_of(&next_card, "Approve").await;
    let place = browser.place_of(&card, "Approve").await;

    browser.hold_time(true).await;
    shop.daemon.json(&["runs", "cancel", &first]).await;
    browser
        .until(&format!("!document.querySelector('[id^={card}]')"))
        .await;
    browser.finds_at(place, "Approve").await;
    browser.click_at(place).await;
    browser.hold_time(false).await;
    browser.click("Deny").await;
    shop.daemon.ended(&second, "done").await;
    assert_eq!(json!(shop.refunds()), json!([]));
}

#[tokio::test]
async fn a_form_that_comes_twice_acts_once_and_both_get_its_answer() {
    let shop = Shop::open("").await;
    let twice = async |path: &str, form: &[(&str, &str)]| {
        let send = async || {
            let request = shop.request(Method::POST, path).bearer_auth(TOKEN);
            request.form(form).send().await.unwrap().status().as_u16()
        };
        // The second comes once the first has had its effect.
        assert_eq!((send().await, send().await), (303, 303), "{path}");
    };

    twice(
        "/triggers/tickets/fire",
        &[("event", r#"{"subject": "Slow one"}"#)],
    )
    .await;
    let runs = shop.daemon.api("runs").await;
    assert_eq!(runs.as_array().unwrap().len(), 1);
    let run = runs[0]["id"].as_str().unwrap();
    twice(&format!("/runs/{run}/steer"), &[("text", "Be brief.")]).await;
    shop.world.gate.cancel();
    let run = shop.daemon.ended(run, "done").await;
    assert_eq!(records(&run, "noted").len(), 1);

    shop.daemon.outbox_settled().await;
    let form = [("id", run["deliveries"][0]["id"].as_str().unwrap())];
    for _click in 0..2 {
        let request = shop
            .request(Method::POST, "/outbox/retry")
            .bearer_auth(TOKEN);
        assert_eq!(request.form(&form).send().await.unwrap().status(), 303);
        shop.daemon.outbox_settled().await;
    }
    assert_eq!(shop.world.ops.of_kind("result").len(), 2);

    let refund = shop.ticket("tickets", "Refund it").await;
    let request = shop.daemon.request_of(&refund).await;
    let path = format!("/approvals/{}", request["id"].as_str().unwrap());
    twice(&path, &[("decision", "approved")]).await;
}

#[tokio::test]
async fn a_closed_request_is_not_sent_again() {
    let shop = Shop::open("").await;
    let (run, _) = shop.waiting("tickets", "Refund it").await;
    shop.daemon.outbox_settled().await;
    let browser = shop.browser().await;
    shop.visit(&browser, &format!("/runs/{run}")).await;
    browser.click("Send again").await;
    eventually("the open request to be sent again", async || {
        (shop.world.ops.of_kind("approval").len() == 2).then_some(())
    })
    .await;

    browser.click("Cancel run").await;
    let shown = browser.sees("its request is closed").await;
    assert!(!shown.contains("Send again"), "{shown}");
    let run = shop.daemon.run(&run).await;
    let refused = shop
        .daemon
        .cli(&[
            "outbox",
            "retry",
            run["deliveries"][0]["id"].as_str().unwrap(),
        ])
        .await;
    assert!(
        refused.code != 0 && refused.stderr.contains("closed"),
        "{refused:?}"
    );
}
