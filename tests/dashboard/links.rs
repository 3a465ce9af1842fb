//! The page behind a request's link, in Chromium.

use serde_json::json;

use super::browser::Browser;
use super::shop::Shop;

const PUBLIC: &str = "https://desk.example.com";

async fn open_shop() -> Shop {
    Shop::open(&format!(
        "public_url = '{PUBLIC}'\nadmin_url = 'https://admin.example.com'"
    ))
    .await
}

/// Of the request that was sent after this many others.
async fn link(shop: &Shop, index: usize) -> String {
    let sent = shop.world.ops.wait_for_kind("approval", index + 1).await;
    sent[index]["link"]
        .as_str()
        .unwrap()
        .replace(PUBLIC, &shop.daemon.url)
}

#[tokio::test]
async fn a_links_page_fits_a_phone_and_says_what_became_of_the_request() {
    let shop = open_shop().await;
    let (run, _) = shop
        .waiting("tickets", &format!("Refund {}", "A-1042".repeat(12)))
        .await;
    let (link, browser) = (link(&shop, 0).await, Browser::start().await);
    browser.open(&link).await;
    browser.sees("May support call refund?").await;
    browser.photograph("link").await;

    // The browser gives up on the first answer, as it does at a double click.
    let twice = "(button => { button.click(); setTimeout(() => button.click()) })(document.querySelector('[value=approved]'))";
    browser.evaluate(twice).await;
    browser.sees("The run goes on").await;
    let onward = browser
        .evaluate("document.querySelector('main a').href")
        .await;
    assert_eq!(onward, format!("https://admin.example.com/runs/{run}"));
    browser.photograph("link-decided").await;
    shop.daemon.ended(&run, "done").await;
    assert_eq!(shop.refunds().len(), 1);

    browser.open(&link).await;
    browser
        .sees("This request was approved through its link.")
        .await;
    for cut in [&link[..link.len() - 2], link.rsplit_once('/').unwrap().0] {
        browser.open(cut).await;
        let shown = browser.sees("This link is wrong").await;
        assert!(
            !shown.contains("approved") && !shown.contains("dashboard"),
            "{shown}"
        );
    }
    assert_eq!(json!(browser.complaints().await), json!([]));
}

#[tokio::test]
async fn a_long_edit_goes_out_and_a_late_one_is_not_lost() {
    let shop = open_shop().await;
    shop.waiting("reviews", "Two stars").await;
    let browser = Browser::start().await;
    let send = async |count: usize| {
        browser
            .evaluate(&format!(
                "void (document.querySelector('textarea').value = 'ü'.repeat({count}))"
            ))
            .await;
        browser.click("Send").await;
    };
    browser.open(&link(&shop, 0).await).await;
    browser.photograph("link-draft").await;
    send(100_000).await;
    browser.sees("The run goes on").await;
    assert_eq!(
        shop.world.ops.wait_for_kind("result", 1).await[0]["text"],
        "ü".repeat(100_000)
    );

    let (run, _) = shop.waiting("reviews", "One star").await;
    let link = link(&shop, 1).await;
    let form = [("decision", "answered"), ("text", &"x".repeat(8 << 20))];
    let refused = shop
        .daemon
        .http
        .post(&link)
        .form(&form)
        .send()
        .await
        .unwrap();
    assert_eq!(refused.status(), 413);
    assert!(
        refused
            .text()
            .await
            .unwrap()
            .contains("What you sent is too long: the limit is 8 MiB")
    );

    browser.open(&link).await;
    let request = shop.daemon.request_of(&run).await;
    shop.daemon
        .json(&["deny", request["id"].as_str().unwrap()])
        .await;
    send(3).await;
    assert!(
        browser
            .sees("was denied by cli:tester")
            .await
            .contains("üüü")
    );
}
