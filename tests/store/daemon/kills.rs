use std::time::Duration;

use futures_util::future::join_all;
use tokio_util::sync::CancellationToken;

use super::shop::{Shop, database_for, interrupted, seeded};
use crate::store::kit::{Kind, on_both};

on_both!(fifty_kills_under_load_lose_nothing_and_repeat_nothing);

async fn fifty_kills_under_load_lose_nothing_and_repeat_nothing(kind: Kind) {
    let (shop, mut rng) = (Shop::open(Duration::from_millis(2)).await, seeded());
    let database = database_for(kind).await;
    let mut daemon = shop.project(database.as_deref(), 6, "").serve().await;
    let stop = CancellationToken::new();
    let senders = join_all((0..3).map(|first| shop.feed((first..2000).step_by(3), &stop)));
    let killer = async {
        for _ in 0..50 {
            shop.advertise(0, Some(&daemon));
            // Enough for the runs that the last kill hit to get on, or they would be blamed for it.
            shop.wait_for_steps(rng.usize(24..48)).await;
            shop.advertise(0, None);
            daemon.kill_and_restart().await;
        }
        shop.advertise(0, Some(&daemon));
        stop.cancel();
    };
    tokio::join!(senders, killer);

    let runs = shop.audit(&daemon).await;
    for job in runs.keys() {
        let steps = shop.steps(*job);
        assert!(
            steps.is_sorted(),
            "job {job} went back to a finished step: {steps:?}"
        );
    }
    let (lost_replies, unknown_calls) = interrupted(&runs);
    println!(
        "{} runs; {lost_replies} lost a reply, {unknown_calls} the outcome of a call",
        runs.len()
    );
    assert!(
        lost_replies > 0 && unknown_calls > 0,
        "the kills should hit work in flight"
    );
}
