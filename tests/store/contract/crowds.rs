//! Many callers at once. On PostgreSQL they are spread over three nodes.

use std::collections::HashMap;
use std::sync::Mutex;

use futures_util::future::join_all;
use nightdesk_core::event::Outcome;
use nightdesk_core::store::{Commit, Op, Status, StoreError};
use nightdesk_host::store::Item;
use nightdesk_store::Location;

use crate::store::kit::*;
use crate::support::eventually;

on_both!(
    a_dedupe_key_admits_one_run,
    counters_taken_in_any_order_stay_exact,
    threads_keep_their_order_under_racing_workers,
    a_post_that_races_with_parking_is_never_missed,
    an_export_shows_one_instant,
);

struct Crowd(Vec<Kit>);

impl Crowd {
    async fn new(kind: Kind) -> Self {
        let mut nodes = vec![Kit::new(kind).await];
        if let Location::Database(url) = nodes[0].location.clone() {
            nodes.extend([Kit::on(&url).await, Kit::on(&url).await]);
        }
        Self(nodes)
    }

    fn node(&self, caller: u128) -> &Kit {
        &self.0[caller as usize % self.0.len()]
    }
}

async fn a_dedupe_key_admits_one_run(kind: Kind) {
    let crowd = Crowd::new(kind).await;
    let submit = async |id: u128| {
        let [absent, mark] = Op::insert(key("seen").and(id / 6), &true, None);
        crowd
            .node(id)
            .attempt([Op::Enqueue(run(id)), absent, mark])
            .await
    };
    for copies in join_all((0..120).map(submit)).await.chunks(6) {
        let refused = copies
            .iter()
            .filter(|it| matches!(it, Err(StoreError::Conflict(_))));
        assert_eq!(refused.count(), 5);
    }
    assert_eq!(crowd.node(0).unfinished(None).await, Ok(20));
}

async fn counters_taken_in_any_order_stay_exact(kind: Kind) {
    let crowd = Crowd::new(kind).await;
    let spend = async |caller: u128| {
        let mut ops = [count("tokens", 1, Some(200)), count("usd", 2, None)];
        ops.rotate_left(caller as usize % 2);
        loop {
            if let Err(refusal) = crowd.node(caller).attempt(ops.clone()).await {
                return assert_eq!(refusal, StoreError::OverLimit(key("tokens")));
            }
        }
    };
    join_all((0..12).map(spend)).await;
    let totals = crowd
        .node(0)
        .get(&["tokens", "usd"].map(key))
        .await
        .unwrap();
    assert_eq!(totals, [Some(json(200)), Some(json(400))]);
}

async fn threads_keep_their_order_under_racing_workers(kind: Kind) {
    const RUNS: u128 = 150;
    let crowd = Crowd::new(kind).await;
    // Each commit takes the thread's next number, which shows the order of joining.
    let produce = async |id: u128| {
        let thread = format!("t{}", id % 5);
        let node = crowd.node(id);
        loop {
            let value = node.value(&thread).await;
            let number = value
                .as_ref()
                .map_or(0, |value| value.parse::<u128>().unwrap());
            let mut new = threaded(id, &thread);
            new.title = number.to_string();
            let unchanged = Op::Expect {
                key: key(&thread),
                value,
            };
            if node
                .attempt([unchanged, put(&thread, number + 1), Op::Enqueue(new)])
                .await
                .is_ok()
            {
                return;
            }
        }
    };
    let producers = join_all((0..10).map(async |first| {
        for id in (first..RUNS).step_by(10) {
            produce(id).await;
        }
    }));
    let worked = Mutex::new(HashMap::<_, Vec<u128>>::new());
    let workers = join_all((0..6).map(async |worker| {
        let node = crowd.node(worker);
        while node.counts().await.unwrap().runs.get(&Status::Done) != Some(&(RUNS as u64)) {
            for claim in node.claim(&["a".to_owned()], 2).await.unwrap().runs {
                let thread = claim.row.thread.unwrap();
                assert_eq!(node.thread(&thread, 1).await.unwrap(), [claim.row.id]);
                worked
                    .lock()
                    .unwrap()
                    .entry(thread)
                    .or_default()
                    .push(claim.row.title.parse().unwrap());
                node.under(claim.lease, [finish(Outcome::Done)]).await;
            }
        }
    }));
    tokio::join!(producers, workers);
    let orders = Vec::from_iter(worked.into_inner().unwrap().into_values());
    assert_eq!(orders, vec![Vec::from_iter(0..RUNS / 5); 5]);
}

async fn a_post_that_races_with_parking_is_never_missed(kind: Kind) {
    let crowd = Crowd::new(kind).await;
    let (worker, other) = (crowd.node(0), crowd.node(1));
    for id in 0..40 {
        let lease = worker.start(run(id)).await;
        let parking = worker.commit(Commit::under(lease, [park(None, None)]));
        let expected = match tokio::join!(parking, other.apply([post(id, "hello")])).0 {
            Ok(()) => Status::Queued,
            Err(StoreError::InboxNotEmpty) => Status::Running,
            Err(error) => panic!("{error}"),
        };
        assert_eq!(worker.row(id).await.status, expected);
    }
}

async fn an_export_shows_one_instant(kind: Kind) {
    let kit = Kit::new(kind).await;
    kit.enqueue((1..=200).map(run)).await;
    kit.apply([
        put("a", 1),
        put("z", "x".repeat(9000)),
        blob(1, "file", noise(9000)),
    ])
    .await;
    let before = kit.items().await;

    let (sender, mut receiver) = tokio::sync::mpsc::channel(1);
    let meddle = async {
        let mut items: Vec<Item> =
            vec![eventually("an item", async || receiver.try_recv().ok()).await];
        kit.under(
            kit.seize(200).await,
            [Op::Append(json(1)), finish(Outcome::Done)],
        )
        .await;
        kit.apply([
            Op::Delete(key("z")),
            blob(1, "file", noise(3)),
            Op::Enqueue(run(300)),
        ])
        .await;
        assert_eq!(kit.prune(kit.after(1)).await, Ok(1));
        while receiver.recv_many(&mut items, 9).await > 0 {}
        items
    };
    let (exported, during) = tokio::join!(kit.export(sender), meddle);
    assert_eq!(exported, Ok(()));
    assert!(during == before);
}
