//! `cargo test --release -- --ignored --nocapture dashboard::growth`

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::try_join_all;
use jiff::Timestamp;
use nightdesk_core::budget::count_ending;
use nightdesk_core::event::{Event, Outcome};
use nightdesk_core::id::Ids;
use nightdesk_core::run::{Arrival, Cause, Ending, Entry, Record};
use nightdesk_core::store::{Commit, Json, Keywords, NewRun, Op};
use serde_json::json;

use super::shop::{Shop, World, store_of};

const BATCH: usize = 250;
const SAMPLES: usize = 201;

/// One run in ten has failed.
async fn shop_with(runs: usize) -> Shop {
    let (world, ids, now) = (World::start().await, Ids::seeded(1), Timestamp::now());
    let project = world.project("");
    let store = store_of(&project).await;
    let event = Arc::new(Event::new(
        "1".to_owned(),
        "tickets",
        "ticket",
        now,
        json!({}),
    ));
    let stored = |record| Json::of(&Entry { at: now, record });
    let arrival = stored(Record::Arrived(Box::new(Arrival::new(event, None, true))));
    let enqueue = |number| {
        Op::Enqueue(NewRun {
            id: ids.next(now),
            agent: "support".to_owned(),
            trigger: "tickets".to_owned(),
            thread: None,
            parent: None,
            title: format!("Ticket {number}"),
            is_dry: false,
            not_before: None,
            records: vec![arrival.clone()],
        })
    };
    for first in (0..runs).step_by(BATCH) {
        let batch: Vec<_> = (first..first + BATCH).map(enqueue).collect();
        store.commit(Commit::of(batch)).await.unwrap();
        let claims = store.claim(&["support".to_owned()], BATCH).await.unwrap();
        let endings = claims.runs.iter().enumerate().map(|(index, claim)| {
            let outcome = if index % 10 == 0 {
                Outcome::Failed
            } else {
                Outcome::Done
            };
            let reason = "it ended".to_owned();
            let ops = [
                Op::Append(stored(Record::Ended(Ending {
                    outcome,
                    ..Ending::new(Cause::Other, &reason)
                }))),
                count_ending(outcome.into(), now),
                Op::Describe {
                    run: claim.row.id,
                    keywords: Keywords {
                        sender: Some(format!("mail:customer{}@example.com", first + index)),
                        words: String::from_iter(
                            (0..100).map(|word| format!("w{}x{word} ", first + index)),
                        ),
                        is_partial: false,
                    },
                },
                Op::Finish { outcome, reason },
            ];
            store.commit(Commit::under(claim.lease, ops))
        });
        try_join_all(endings).await.unwrap();
    }
    store.close().await;
    let shop = Shop::serve(project, world).await;
    assert_eq!(shop.daemon.api("status").await["runs"]["failed"], runs / 10);
    shop
}

#[tokio::test]
#[ignore = "a measurement"]
async fn pages_with_a_thousand_and_a_hundred_thousand_runs() {
    let shops = [shop_with(1_000).await, shop_with(100_000).await];
    for path in ["/", "/runs", "/runs?status=failed", "/metrics"] {
        // In turns, so that both meet the same load on the machine.
        let mut times = [Vec::new(), Vec::new()];
        for _ in 0..SAMPLES {
            for (shop, times) in shops.iter().zip(&mut times) {
                let start = Instant::now();
                shop.get(path).await;
                times.push(start.elapsed());
            }
        }
        let [few, many]: [Duration; 2] = times.map(|mut it| *it.select_nth_unstable(SAMPLES / 2).1);
        println!("{path}: a median of {few:.1?} with 1,000 runs, and {many:.1?} with 100,000");
        assert!(many < 2 * few);
    }
}

#[tokio::test]
#[ignore = "a measurement"]
async fn a_search_finds_the_oldest_of_a_hundred_thousand_runs() {
    let shop = shop_with(100_000).await;
    for query in ["search=w0x99", "sender=customer0@example.com"] {
        let start = Instant::now();
        let found = shop.daemon.api(&format!("runs?{query}")).await;
        println!("{query}: {:.1?}", start.elapsed());
        assert_eq!(found.as_array().unwrap().len(), 1);
        assert_eq!(found[0]["title"], "Ticket 0");
    }
}
