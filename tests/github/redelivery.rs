use axum::http::Method;
use jiff::SignedDuration;
use nightdesk_forges::github::GitHubError;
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
    assert_eq!(bench.github.redeliver(ago(3)).await.unwrap(), 2);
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

    let error = bench.github.redeliver(now).await.unwrap_err();
    assert!(!error.downcast_ref::<GitHubError>().unwrap().is_temporary());
    let error = error.to_string();
    assert!(
        error.contains("acme/gone") && error.contains("too old"),
        "{error}"
    );
    assert_eq!(asked_for(&bench), ["0", "1", "0", "1"]);
}
