//! What a person sees, in Chromium.

use std::time::Duration;

use jiff::Timestamp;
use nightdesk_core::budget::count_ending;
use nightdesk_core::budget::{Unit, day_of};
use nightdesk_core::keys;
use nightdesk_core::store::{Commit, Op, Status};
use serde_json::json;

use super::browser::{Browser, ENTER, TAB};
use super::shop::{Shop, TOKEN, World, store_of};
use crate::support::{Project, clear_of_midnight, eventually, records};

#[tokio::test]
async fn a_person_logs_in_watches_a_run_move_and_approves_it_by_keyboard() {
    let shop = Shop::open("").await;
    let browser = shop.browser().await;
    browser.sees("Nothing needs you").await;
    browser.photograph("overview-empty").await;

    let id = shop.ticket("tickets", "Slow Refund for a lamp").await;
    browser.click("Slow Refund for a lamp").await;
    browser.sees("waiting for its reply").await;
    browser.evaluate("window.isSamePage = true").await;
    browser.fill("text", "half a thought").await;
    browser.click("Payload").await;

    shop.world.gate.cancel();
    let shown = browser.sees("May support call refund?").await;
    assert!(
        shown.contains("Desk lamp") && shown.contains(r#""amount": 49"#),
        "{shown}"
    );
    let kept = "[window.isSamePage, document.querySelector('#steer textarea').value, \
                document.querySelector('#moment-0 details').open]";
    assert_eq!(
        browser.evaluate(kept).await,
        json!([true, "half a thought", true])
    );
    assert_eq!(shop.world.tools.received().len(), 1);

    shop.visit(&browser, &format!("/runs/{id}")).await;
    for _ in 0..20 {
        if browser.evaluate("document.activeElement.innerText").await != "Approve" {
            browser.press(TAB).await;
        }
    }
    browser.press(ENTER).await;
    let shown = browser.sees("Ended: done").await;
    assert!(shown.contains("Approved by dashboard:tester"), "{shown}");
    assert_eq!(shop.world.tools.received()[1].uri.path(), "/refund");
    let run = shop.daemon.run(&id).await;
    assert_eq!(records(&run, "answered")[0]["by"], "dashboard:tester");

    browser.click("What it was sent").await;
    let shown = browser.sees("Settle the customer's ticket.").await;
    assert!(!shown.contains("Desk lamp"), "that came later: {shown}");
    assert_eq!(json!(browser.complaints().await), json!([]));

    shop.visit(&browser, "/").await;
    browser.click("Log out").await;
    browser.sees("Or paste the token").await;
}

#[tokio::test]
async fn html_and_script_in_an_event_stay_text_on_every_page() {
    let hostile = r#"</title></pre></textarea>"'><img src=x onerror="window.hit=1"><script>window.hit=1</script>{{ 7*7 }}"#;
    let shop = Shop::open("").await;
    let id = shop.ticket("reviews", &format!("Echo {hostile}")).await;
    shop.daemon.request_of(&id).await;
    let browser = shop.browser().await;
    let is_harmless = async |path: &str| {
        shop.visit(&browser, path).await;
        browser.sees("</textarea>\"'>").await;
        let planted = "[window.hit, document.querySelectorAll('main img, body script').length]";
        assert_eq!(browser.evaluate(planted).await, json!([null, 0]), "{path}");
    };

    let run = format!("/runs/{id}");
    for path in ["/", "/runs", &format!("{run}/prompts/2"), &run] {
        is_harmless(path).await;
    }
    let draft = browser
        .evaluate("document.querySelector('.asks textarea').value")
        .await;
    assert!(draft.as_str().unwrap().contains(hostile), "{draft}");
    browser.click("Send").await;
    browser.sees("Result to ops").await;
    browser.photograph("run-hostile").await;
    is_harmless(&run).await;
    is_harmless("/outbox").await;
    is_harmless("/runs?status=%3C/textarea%3E%22%27%3E%3Cimg+src%3Dx+onerror%3Dwindow.hit%3D1%3E")
        .await;
    assert_eq!(json!(browser.complaints().await), json!([]));
}

/// Made-up figures for the days before today.
async fn invent_history(project: &Project) {
    let (mut random, mut ops) = (fastrand::Rng::with_seed(7), Vec::new());
    for ago in 1..14 {
        let then = Timestamp::now() - Duration::from_hours(24) * ago;
        let done = random.usize(6..17);
        for (status, runs) in [
            (Status::Done, done),
            (Status::Skipped, random.usize(0..4)),
            (Status::Failed, random.usize(0..5).saturating_sub(2)),
        ] {
            ops.extend(vec![count_ending(status, then); runs]);
        }
        let cents = [
            ("support", done as i64 * 9),
            ("reporter", random.i64(8..30)),
        ];
        ops.extend(cents.map(|(agent, cents)| Op::Count {
            key: keys::spent(day_of(then), agent, Unit::Usd),
            by: cents * 10_000_000,
            limit: None,
            expires: None,
        }));
    }
    let store = store_of(project).await;
    store.commit(Commit::of(ops)).await.unwrap();
    store.close().await;
}

#[tokio::test]
async fn every_page_shows_its_facts_and_fits_a_desktop_and_a_phone() {
    clear_of_midnight().await;
    let world = World::start().await;
    let project = world.project("");
    invent_history(&project).await;
    let shop = Shop::serve(project, world).await;
    let (daemon, browser) = (&shop.daemon, Browser::start().await);
    let look = async |name: &str, path: &str, facts: &[&str]| {
        shop.visit(&browser, path).await;
        for fact in facts {
            browser.sees(fact).await;
        }
        browser.photograph(name).await;
    };
    look("login", "/", &["nightdesk dashboard"]).await;
    browser.fill("token", &format!("{TOKEN}{ENTER}")).await;
    browser.sees("Nothing needs you").await;

    let mut ended = Vec::new();
    for (trigger, subject, status) in [
        ("tickets", "Where is my order?", "done"),
        ("tickets", "Research why lamps come back", "done"),
        ("tickets", "Crash when I upload a photo", "failed"),
        ("reports", "Sales of last week", "done"),
    ] {
        ended.push(shop.ticket(trigger, subject).await);
        daemon.ended(ended.last().unwrap(), status).await;
    }
    let refund = shop
        .ticket("tickets", "Refund for order A-1042, which came broken")
        .await;
    daemon.request_of(&refund).await;
    eventually("a dead delivery", async || {
        (daemon.api("status").await["dead_deliveries"] == 1).then_some(())
    })
    .await;

    let facts = [
        "May support call refund?",
        "Send again",
        "5 ended today",
        "of $2.00 today",
        "digest",
    ];
    look("overview", "/", &facts).await;
    let shown = browser.text().await;
    assert!(shown.find("could not be read").unwrap() < shown.find("Spend of support").unwrap());
    look(
        "runs",
        "/runs",
        &["Where is my order?", "Count the returns."],
    )
    .await;
    look(
        "run-waiting",
        &format!("/runs/{refund}"),
        &["Tool lookup", "$0.0062"],
    )
    .await;
    look(
        "run-parent",
        &format!("/runs/{}", ended[1]),
        &["Delegated to reporter", "Children"],
    )
    .await;
    look(
        "run-failed",
        &format!("/runs/{}", ended[2]),
        &["Ended: failed", "Retry"],
    )
    .await;
    look(
        "prompt",
        &format!("/runs/{refund}/prompts/6"),
        &["Desk lamp"],
    )
    .await;
    look("outbox", "/outbox", &["Result to archive", "Alert to ops"]).await;
    look(
        "missing",
        "/runs/01ARZ3NDEKTSV4RRFFQ69G5FAV",
        &["There is no run"],
    )
    .await;

    daemon
        .request_of(&shop.ticket("tickets", "Exchange for a blue one").await)
        .await;
    daemon
        .request_of(&shop.ticket("reviews", "Two stars, as it came late").await)
        .await;
    daemon.json(&["pause", "reports"]).await;
    look(
        "overview-busy",
        "/",
        &[
            "May I offer green?",
            "send this draft?",
            "The trigger reports",
        ],
    )
    .await;
    shop.visit(&browser, "/triggers").await;
    browser
        .evaluate("document.getElementById('fire-tickets').open = true")
        .await;
    browser.sees("paused").await;
    browser.photograph("triggers").await;
    assert_eq!(json!(browser.complaints().await), json!([]));
}

#[tokio::test]
async fn runs_are_paged_filtered_and_searched_without_javascript() {
    let shop = Shop::open("").await;
    shop.daemon.json(&["pause", "reports"]).await;
    let failed = shop.ticket("tickets", "Crash of the first kind").await;
    for number in 1..=52 {
        shop.ticket("reports", &format!("R&D report #{number}."))
            .await;
    }
    shop.daemon.ended(&failed, "failed").await;
    let browser = shop.browser().await;
    browser.without_scripts().await;

    shop.visit(&browser, "/runs").await;
    browser
        .fill("search", &format!("r&d report #{ENTER}"))
        .await;
    browser.until("location.search != ''").await;
    assert_eq!(browser.sees("#52.").await.matches("R&D report").count(), 50);
    browser.click("Older →").await;
    let shown = browser.sees("#1.").await;
    assert_eq!(shown.matches("R&D report").count(), 2);
    assert!(
        !shown.contains("Crash") && !shown.contains("Older"),
        "{shown}"
    );

    shop.visit(&browser, "/runs").await;
    browser.click("failed").await;
    browser.click("Show").await;
    assert!(
        !browser
            .sees("Crash of the first kind")
            .await
            .contains("R&D")
    );
    browser.fill("search", &format!("{failed}{ENTER}")).await;
    browser.sees("Ended: failed").await;
}

#[tokio::test]
async fn a_page_says_when_the_daemon_is_gone() {
    let mut shop = Shop::open("").await;
    let browser = shop.browser().await;
    assert!(!browser.text().await.contains("does not answer"));
    assert!(shop.daemon.stop().await.success());
    browser.sees("The daemon does not answer").await;
}
