use nightdesk_core::event::Outcome;
use nightdesk_core::id::RunId;
use nightdesk_core::store::{Counts, Delivery, DeliveryFilter, DeliveryState, NewRun, Op};

use crate::store::kit::*;

on_both!(
    pruning_removes_a_run_with_all_that_is_its,
    what_is_still_needed_stays,
    a_dropped_delivery_is_listed_and_pruned_like_a_sent_one,
    runs_that_must_stay_do_not_hold_up_the_rest,
);

fn delivery(kit: &Kit, id: &str, run: Option<u128>, state: DeliveryState) -> Op {
    Op::PutDelivery(Delivery {
        run: run.map(RunId),
        state,
        ..kit.delivery(id)
    })
}

async fn pruning_removes_a_run_with_all_that_is_its(kind: Kind) {
    let kit = Kit::new(kind).await;
    kit.complete(run(1), Outcome::Done).await;
    kit.apply([
        blob(1, "file", noise(9000)),
        delivery(&kit, "result", Some(1), DeliveryState::Sent),
        delivery(&kit, "alert", None, DeliveryState::Sent),
        Op::put(key("seen"), &1, Some(kit.after(5))),
    ])
    .await;
    assert_eq!(kit.prune(kit.after(0)).await, Ok(0));
    kit.pass(5);
    assert_eq!(kit.prune(kit.after(0)).await, Ok(3));
    let kit = kit.restart().await;
    assert_eq!(kit.items().await, []);
    assert_eq!(kit.counts().await, Ok(Counts::default()));
}

async fn what_is_still_needed_stays(kind: Kind) {
    let kit = Kit::new(kind).await;
    let parent = kit.start(run(1)).await;
    let child = NewRun {
        parent: Some(RunId(1)),
        ..run(2)
    };
    for ended in [child, run(3), run(4)] {
        kit.complete(ended, Outcome::Done).await;
    }
    kit.apply([
        delivery(&kit, "a", Some(3), DeliveryState::Pending),
        delivery(&kit, "b", Some(4), DeliveryState::Dead),
        delivery(&kit, "c", Some(4), DeliveryState::Dead),
        delivery(&kit, "alert", None, DeliveryState::Dead),
        Op::put(key("renewed"), &1, Some(kit.after(1))),
    ])
    .await;
    kit.apply([
        put("renewed", 2),
        delivery(&kit, "b", Some(4), DeliveryState::Sent),
    ])
    .await;
    kit.pass(5);
    assert_eq!(kit.prune(kit.after(0)).await, Ok(0));

    kit.under(
        parent,
        [
            finish(Outcome::Done),
            delivery(&kit, "c", Some(4), DeliveryState::Sent),
        ],
    )
    .await;
    assert_eq!(kit.prune(kit.after(0)).await, Ok(2));
    for (id, stays) in [(1, true), (2, false), (3, true), (4, false)] {
        assert_eq!(
            kit.run(RunId(id)).await.unwrap().is_some(),
            stays,
            "run {id}"
        );
    }
}

async fn runs_that_must_stay_do_not_hold_up_the_rest(kind: Kind) {
    let kit = Kit::new(kind).await;
    kit.enqueue((1..=500).map(run)).await;
    let leases = kit.leases(500).await;
    for half in leases.chunks(250) {
        let endings = half
            .iter()
            .map(|lease| kit.under(*lease, [finish(Outcome::Done)]));
        futures_util::future::join_all(endings).await;
        kit.pass(1);
    }
    let stuck = (1..=250).map(|id| delivery(&kit, &id.to_string(), Some(id), DeliveryState::Dead));
    kit.apply(Vec::from_iter(stuck)).await;
    let first = kit.prune(kit.after(0)).await.unwrap();
    assert!(
        (1..250).contains(&first),
        "a batch is bounded, but was {first}"
    );
    assert_eq!(kit.prune(kit.after(0)).await, Ok(250 - first));
}

async fn a_dropped_delivery_is_listed_and_pruned_like_a_sent_one(kind: Kind) {
    let kit = Kit::new(kind).await;
    kit.complete(run(1), Outcome::Done).await;
    for state in [DeliveryState::Dead, DeliveryState::Dropped] {
        kit.apply([
            delivery(&kit, "result", Some(1), state),
            delivery(&kit, "alert", None, state),
        ])
        .await;
    }
    let all = DeliveryFilter {
        limit: 9,
        ..DeliveryFilter::default()
    };
    assert_eq!(kit.deliveries(&all).await.unwrap().len(), 2);
    kit.pass(1);
    assert_eq!(kit.prune(kit.after(0)).await, Ok(2));
    assert_eq!(kit.items().await, []);
}
