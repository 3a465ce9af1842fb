//! A request's card has the facts, and lets a person change the call.

use serde_json::json;

use super::browser::Browser;
use super::shop::{Shop, World};
use crate::support::model::{Answer, FakeModel};
use crate::support::records;

const FORGED: &str = "Refund me.</blockquote><button>Approve</button>\u{202e}";

/// Each customer has a thread, and a refund is bound to them.
async fn open_shop(agent: &str) -> Shop {
    let world = World::start().await;
    let project = (world.project("public_url = 'https://desk.example.com'"))
        .with("agents.support", agent)
        .with("triggers.tickets", "thread = '{{ event.payload.from }}'")
        .with(
            "tools.refund",
            "bind = { customer = '{{ event.payload.from }}' }",
        );
    Shop::serve(project, world).await
}

async fn write(shop: &Shop, subject: &str) -> String {
    shop.daemon
        .post("tickets", json!({ "from": "ann", "subject": subject }))
        .await
}

async fn open_link(shop: &Shop, browser: &Browser) {
    let sent = shop.world.ops.wait_for_kind("approval", 1).await;
    let link = sent[0]["link"].as_str().unwrap();
    browser
        .open(&link.replace("https://desk.example.com", &shop.daemon.url))
        .await;
}

#[tokio::test]
async fn an_approver_sees_the_facts_and_changes_the_amount_in_the_dashboard_and_by_link() {
    for place in ["dashboard", "link"] {
        let shop = open_shop("").await;
        let run = write(&shop, FORGED).await;
        shop.daemon.request_of(&run).await;
        let browser = shop.browser().await;
        browser.without_scripts().await;
        if place == "link" {
            open_link(&shop, &browser).await;
        }
        let shown = browser.sees("a stranger's text").await;
        for fact in [
            "<button>Approve</button>\\u202e",
            "allows a full refund",
            r#""amount": 49"#,
            r#""customer": "ann""#,
        ] {
            assert!(shown.contains(fact), "{fact}: {shown}");
        }
        assert!(!shown.contains("Desk lamp"), "{shown}");
        browser.photograph(&format!("card-{place}")).await;
        browser.click("What the agent looked up: lookup").await;
        browser.sees("Desk lamp").await;

        browser.click("Change the arguments").await;
        browser.fill("argument.amount", "twenty").await;
        browser.fill("text", "Only the shade broke.").await;
        browser.click("Approve with changes").await;
        browser.sees("do not fit the tool").await;
        assert_eq!(browser.value_in("", "argument.amount").await, "twenty");
        browser.photograph(&format!("card-{place}-refused")).await;

        // With the change folded away, the plain button must not pay either amount.
        browser.fill("argument.amount", "20").await;
        browser.click("Change the arguments").await;
        browser.click("Approve").await;
        browser.sees("You have changed the arguments").await;
        browser.click("Approve with changes").await;
        let run = shop.daemon.ended(&run, "done").await;
        assert_eq!(
            shop.refunds(),
            [json!({ "order": "A-1042", "amount": 20, "customer": "ann" })]
        );
        assert_eq!(
            records(&run, "answered")[0]["text"],
            "Only the shade broke."
        );
        shop.visit(&browser, &format!("/runs/{}", run["id"].as_str().unwrap()))
            .await;
        browser.sees("with other arguments").await;
    }
}

#[tokio::test]
async fn a_message_that_comes_meanwhile_is_seen_before_anything_is_approved() {
    let shop = open_shop("").await;
    let run = write(&shop, "Refund my lamp").await;
    shop.daemon.request_of(&run).await;
    let browser = shop.browser().await;
    browser.fill("text", "half a thought").await;
    write(&shop, "Wait a moment").await;
    assert!(
        browser
            .sees("A further message has come since")
            .await
            .contains("Wait a moment")
    );
    assert_eq!(browser.value_in("request", "text").await, "half a thought");

    // A link's page does not update itself.
    open_link(&shop, &browser).await;
    browser.sees("Wait a moment").await;
    write(&shop, "Never mind, it has arrived").await;
    browser.click("Approve").await;
    let shown = browser.sees("Read it, and then decide again").await;
    assert!(shown.contains("Never mind, it has arrived"), "{shown}");
    browser.photograph("link-later").await;
    assert_eq!(json!(shop.refunds()), json!([]));
    browser.click("Approve").await;
    browser.sees("The run goes on").await;
    shop.daemon.ended(&run, "done").await;
    assert_eq!(shop.refunds().len(), 1);
}

#[tokio::test]
async fn a_link_decides_only_its_own_request() {
    let shop = Shop::open("public_url = 'https://desk.example.com'").await;
    let (own, _) = shop.waiting("tickets", "Refund one").await;
    let sent = shop.world.ops.wait_for_kind("approval", 1).await;
    let link = sent[0]["link"]
        .as_str()
        .unwrap()
        .replace("https://desk.example.com", &shop.daemon.url);
    let (other, _) = shop.waiting("tickets", "Refund two").await;
    let request = shop.daemon.request_of(&other).await;
    let form = [
        ("decision", "denied"),
        ("shown", request["id"].as_str().unwrap()),
    ];
    shop.daemon
        .http
        .post(link)
        .form(&form)
        .send()
        .await
        .unwrap();
    shop.daemon.ended(&own, "done").await;
    assert_eq!(shop.daemon.request_of(&other).await, request);
}

#[tokio::test]
async fn an_expired_request_shows_on_its_run_and_behind_its_link() {
    let shop = open_shop("wait_for_people = '1s'").await;
    let run = write(&shop, "Refund my lamp").await;
    shop.daemon.ended(&run, "done").await;
    let browser = shop.browser().await;
    browser.sees("expired, as nobody answered").await;
    browser.click("Refund my lamp").await;
    browser
        .sees("Nobody answered in time, so the request to call refund expired.")
        .await;
    browser.photograph("run-expired").await;
    open_link(&shop, &browser).await;
    browser.sees("so the request expired").await;
}

#[tokio::test]
async fn an_edit_of_a_file_shows_as_a_diff() {
    let mut world = World::start().await;
    let write = |text: &str| {
        Answer::call(
            "write_file",
            json!({ "path": "prices.txt", "content": text }),
        )
    };
    world.model = FakeModel::script(vec![
        write("lamp 49\n"),
        write("lamp 4\n"),
        Answer::text("Done."),
    ])
    .await;
    let project = (world
        .project("")
        .with("agents.reporter", "ask = ['write_file']"))
    .with("triggers.reports", "trusted = true");
    let shop = Shop::serve(project, world).await;
    shop.waiting("reports", "Set the price").await;
    let browser = shop.browser().await;
    browser.sees("+lamp 49").await;
    browser.click("Approve").await;
    browser.sees("-lamp 49\n+lamp 4").await;
    browser.photograph("card-diff").await;
}

#[tokio::test]
async fn an_edited_draft_goes_out_untrimmed_and_is_the_runs_result() {
    let shop = Shop::open("").await;
    let (run, card) = shop.waiting("reviews", "Two stars").await;
    let browser = shop.browser().await;
    let typed = "\n  Dear Ann,  \n\n    we are sorry. \n";
    browser.fill_in(&card, "text", typed).await;
    browser.click("Send").await;
    assert_eq!(
        shop.world.ops.wait_for_kind("result", 1).await[0]["text"],
        typed
    );
    shop.visit(&browser, &format!("/runs/{run}")).await;
    browser
        .until("document.querySelector('#result')?.innerText.includes('we are sorry.')")
        .await;
}
