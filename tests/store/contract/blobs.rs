use nightdesk_core::event::Outcome;
use nightdesk_core::id::RunId;
use nightdesk_core::store::{Op, StoreError};

use crate::store::kit::*;

on_both!(
    all_of_an_owners_blobs_are_read_at_once,
    blobs_stay_until_their_last_holder_is_pruned,
    a_held_run_is_pruned_and_its_blobs_are_not,
    a_stored_run_keeps_its_blobs_when_its_holds_end,
    the_latest_time_given_counts,
    a_time_and_a_run_must_both_let_go,
    holding_twice_or_oneself_or_each_other_leaves_nothing_behind,
    blobs_that_nothing_ever_held_are_pruned,
    a_holder_must_be_stored_by_the_end_of_the_commit,
    thousands_of_holds_are_pruned_in_batches,
);

const FRESH: u128 = 1 << 90;

fn file(owner: u128) -> Op {
    blob(owner, "file", noise(9000))
}

/// Ends the run, and prunes it.
async fn retire(kit: &Kit, id: u128) {
    kit.under(kit.seize(id).await, [finish(Outcome::Done)])
        .await;
    kit.pass(1);
    kit.prune_all().await;
    assert_eq!(kit.run(RunId(id)).await, Ok(None));
}

async fn all_of_an_owners_blobs_are_read_at_once(kind: Kind) {
    let kit = Kit::new(kind).await;
    let expected = [("a/b".to_owned(), noise(9000)), ("é".repeat(200), vec![])];
    for (name, content) in expected.clone() {
        kit.apply([blob(2, &name, content), file(1), file(3)]).await;
    }
    let mut found = kit.blobs(RunId(2)).await.unwrap();
    found.sort();
    assert!(found == expected.map(|(name, content)| (name, content.into())));
    assert_eq!(kit.blobs(RunId(4)).await, Ok(vec![]));
}

async fn blobs_stay_until_their_last_holder_is_pruned(kind: Kind) {
    let kit = Kit::new(kind).await;
    kit.apply([hold(FRESH, 1), file(FRESH), Op::Enqueue(run(1))])
        .await;
    assert_eq!(kit.prune(kit.after(0)).await, Ok(0));
    kit.apply([Op::Enqueue(run(2)), hold(FRESH, 2)]).await;
    let kit = kit.restart().await;
    retire(&kit, 1).await;
    assert!(kit.has_blobs(FRESH).await);
    retire(&kit, 2).await;
    assert_eq!(kit.items().await, []);
}

async fn a_held_run_is_pruned_and_its_blobs_are_not(kind: Kind) {
    let kit = Kit::new(kind).await;
    kit.enqueue([run(1), run(2), run(3)]).await;
    kit.apply([file(1), hold(1, 2), file(3), hold_until(3, kit.after(60))])
        .await;
    retire(&kit, 1).await;
    retire(&kit, 3).await;
    assert_eq!(kit.journal(RunId(1), 0).await, Ok(vec![]));
    assert!(kit.has_blobs(1).await && kit.has_blobs(3).await);
    kit.pass(60);
    retire(&kit, 2).await;
    assert_eq!(kit.items().await, []);
}

async fn a_stored_run_keeps_its_blobs_when_its_holds_end(kind: Kind) {
    let kit = Kit::new(kind).await;
    kit.enqueue([run(1), run(2)]).await;
    kit.apply([file(1), hold(1, 2), hold_until(1, kit.after(1))])
        .await;
    retire(&kit, 2).await;
    assert!(kit.has_blobs(1).await);
    retire(&kit, 1).await;
    assert_eq!(kit.items().await, []);
}

async fn the_latest_time_given_counts(kind: Kind) {
    let kit = Kit::new(kind).await;
    kit.apply([file(FRESH), hold_until(FRESH, kit.after(10))])
        .await;
    for seconds in [30, 20] {
        kit.apply([hold_until(FRESH, kit.after(seconds))]).await;
    }
    kit.pass(29);
    kit.prune(kit.after(999)).await.unwrap();
    assert!(kit.has_blobs(FRESH).await);
    kit.pass(1);
    kit.prune_all().await;
    assert_eq!(kit.items().await, []);
}

async fn a_time_and_a_run_must_both_let_go(kind: Kind) {
    let kit = Kit::new(kind).await;
    for (id, seconds) in [(1, 1), (2, 60)] {
        let owner = FRESH + id;
        let until = hold_until(owner, kit.after(seconds));
        kit.apply([Op::Enqueue(run(id)), file(owner), hold(owner, id), until])
            .await;
    }
    retire(&kit, 2).await;
    assert!(kit.has_blobs(FRESH + 1).await && kit.has_blobs(FRESH + 2).await);
    kit.pass(60);
    retire(&kit, 1).await;
    assert_eq!(kit.items().await, []);
}

async fn holding_twice_or_oneself_or_each_other_leaves_nothing_behind(kind: Kind) {
    let kit = Kit::new(kind).await;
    kit.enqueue([run(1), run(2)]).await;
    let until = hold_until(1, kit.after(1));
    for _ in 0..2 {
        let ops = [
            file(1),
            file(2),
            hold(1, 1),
            hold(1, 2),
            hold(1, 2),
            hold(2, 1),
            until.clone(),
        ];
        kit.apply(ops).await;
    }
    retire(&kit, 1).await;
    assert!(kit.has_blobs(1).await);
    retire(&kit, 2).await;
    assert_eq!(kit.items().await, []);
}

async fn blobs_that_nothing_ever_held_are_pruned(kind: Kind) {
    let kit = Kit::new(kind).await;
    kit.apply([file(FRESH), file(1), Op::Enqueue(run(1))]).await;
    assert_eq!(kit.prune(kit.after(0)).await, Ok(1));
    assert!(kit.has_blobs(1).await && !kit.has_blobs(FRESH).await);
}

async fn a_holder_must_be_stored_by_the_end_of_the_commit(kind: Kind) {
    let kit = Kit::new(kind).await;
    let refused = kit.attempt([file(FRESH), hold(FRESH, 1)]).await;
    assert_eq!(refused, Err(StoreError::NoSuchRun(RunId(1))));
    assert_eq!(kit.items().await, []);
}

async fn thousands_of_holds_are_pruned_in_batches(kind: Kind) {
    let kit = Kit::new(kind).await;
    let holders = (1..=2000).flat_map(|id| [Op::Enqueue(run(id)), hold(FRESH, id)]);
    kit.apply(Vec::from_iter(holders.chain([file(FRESH)])))
        .await;
    let owners = (1..=2000).flat_map(|n| [blob(FRESH + n, "x", vec![]), hold(FRESH + n, 1)]);
    kit.apply(Vec::from_iter(owners)).await;
    let leases = kit.leases(1999).await.into_iter();
    let endings = leases.map(|lease| kit.under(lease, [finish(Outcome::Done)]));
    futures_util::future::join_all(endings).await;
    kit.pass(1);
    while let removed @ 1.. = kit.prune(kit.after(0)).await.unwrap() {
        assert!(removed < 1000, "a batch is bounded, but was {removed}");
    }
    assert!(kit.has_blobs(FRESH).await);
    retire(&kit, 2000).await;
    assert_eq!(kit.items().await, []);
}
