use std::time::Duration;

use axum::http::Method;
use jiff::SignedDuration;
use nightdesk_forges::MissingDeliveries;
use nightdesk_host::clock::Clock;
use serde_json::json;

use super::bench::Bench;
use super::fake::refusal;

fn asked_for(bench: &Bench) -> Vec<String> {
    let requests = bench.fake.requests(Method::POST, "/attempts");
    let ids = requests
        .iter()
        .map(|it| it.uri.path().rsplit('/').nth(1).unwrap());
    ids.map(str::to_owned).collect()
}

#[tokio::test]
async fn each_delivery_that_never_arrived_is_asked_for_once_oldest_first() {
    let bench = Bench::with_app().await;
    let ago = |hours| bench.clock.now() - SignedDuration::from_hours(hours);
    {
        let webhook = &mut bench.fake.state().webhook;
        (0..500).for_each(|_| webhook.record(ago(9), &[502]));
        webhook.record(ago(2), &[0, 503]);
        webhook.record(ago(2), &[502, 202]);
        (0..150).for_each(|_| webhook.record(ago(1), &[200]));
        webhook.record(ago(0), &[0]);
    }
    let mut missing = MissingDeliveries::default();
    let sweep = bench.github.redeliver(ago(3), &mut missing).await;
    assert_eq!((sweep.asked, sweep.lost.len()), (2, 0));
    assert_eq!(asked_for(&bench), ["500", "654"]);
    let pages = bench.fake.requests(Method::GET, "/app/hook/deliveries");
    assert_eq!(pages.len(), 3, "it stops at the first page of older ones");
}

#[tokio::test]
async fn with_a_token_one_broken_webhook_or_delivery_does_not_hold_up_the_rest() {
    let bench = Bench::with(|fake| {
        let mut table = fake.with_token();
        table["webhooks"] = json!({ "acme/gone": 1, "acme/widgets": 31, "acme": 31 });
        table
    })
    .await;
    let now = bench.clock.now();
    (0..2).for_each(|_| bench.fake.state().webhook.record(now, &[0]));
    let too_old = refusal(422, "Delivery is too old");
    bench.fake.refuse(Method::POST, "/attempts", too_old);

    let mut missing = MissingDeliveries::default();
    let sweep = bench.github.redeliver(now, &mut missing).await;
    assert_eq!(sweep.outage, None);
    let error = sweep.lost.join("\n");
    assert!(
        error.contains("acme/gone") && error.contains("too old"),
        "{error}"
    );
    assert_eq!(asked_for(&bench), ["0", "1", "0", "1"]);
}

#[tokio::test]
async fn a_delivery_that_keeps_failing_is_asked_for_ever_more_rarely_and_then_reported() {
    let bench = Bench::with_app().await;
    let (mut missing, mut mark) = (MissingDeliveries::default(), bench.clock.now());
    bench.fake.state().webhook.record(mark, &[502]);
    let (mut asked_at, mut lost) = (Vec::new(), Vec::new());
    for minutes in (0..12 * 60).step_by(5) {
        let sweep = bench.github.redeliver(mark, &mut missing).await;
        if sweep.asked > 0 {
            asked_at.push(minutes);
            bench
                .fake
                .state()
                .webhook
                .record_again(0, bench.clock.now(), 502);
        }
        lost.extend(sweep.lost);
        mark = bench.clock.now();
        bench.clock.advance(Duration::from_mins(5));
    }
    assert_eq!(
        asked_at,
        [0, 5, 15, 35, 70, 130, 190, 250, 310, 370, 430, 490]
    );
    assert!(
        matches!(&lost[..], [one] if one.contains("every try")),
        "{lost:?}"
    );
}

#[tokio::test]
async fn a_delivery_is_remembered_past_the_mark_until_it_arrives() {
    let bench = Bench::with_app().await;
    let mut missing = MissingDeliveries::default();
    bench.fake.state().webhook.record(bench.clock.now(), &[0]);
    for (status, expected) in [(None, 1), (None, 1), (Some(202), 0), (None, 0)] {
        let now = bench.clock.now();
        if let Some(status) = status {
            bench.fake.state().webhook.record_again(0, now, status);
        }
        assert_eq!(
            bench.github.redeliver(now, &mut missing).await.asked,
            expected
        );
        bench.clock.advance(Duration::from_hours(1));
    }
}
