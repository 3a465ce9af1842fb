use nightdesk_core::id::RunId;
use nightdesk_core::store::{Delivery, DeliveryFilter, DeliveryId, DeliveryState, Op};

use crate::store::kit::*;
use crate::support::eventually;

on_both!(
    the_longest_due_is_claimed_first_and_once,
    saving_parts_keeps_the_claim_and_a_crash_ends_it,
    deliveries_are_listed_newest_first,
);

async fn the_longest_due_is_claimed_first_and_once(kind: Kind) {
    let kit = Kit::new(kind).await;
    let due_in = |id, seconds| Delivery {
        due: kit.after(seconds),
        ..kit.delivery(id)
    };
    let elsewhere = Delivery {
        channel: "mail".to_owned(),
        ..kit.delivery("m")
    };
    let all = [
        due_in("a", 2),
        due_in("b", 1),
        due_in("c", 9),
        due_in("gone", 0),
        elsewhere,
    ];
    kit.apply(all.map(Op::PutDelivery)).await;
    kit.apply([Op::DropDelivery(DeliveryId("gone".to_owned()))])
        .await;
    kit.pass(2);
    assert_eq!(kit.claimed_deliveries(1).await, ["b"]);
    assert_eq!(kit.claimed_deliveries(9).await, ["a"]);
    let none = kit.claim_deliveries("ops", 9).await.unwrap();
    assert_eq!(
        (none.deliveries, none.next_due),
        (vec![], Some(kit.after(7)))
    );
    assert_eq!(kit.pending_channels().await.unwrap(), ["mail", "ops"]);

    kit.apply([Op::PutDelivery(due_in("a", 0))]).await;
    assert_eq!(kit.claimed_deliveries(9).await, ["a"]);
}

async fn saving_parts_keeps_the_claim_and_a_crash_ends_it(kind: Kind) {
    let kit = Kit::new(kind).await;
    kit.apply([Op::PutDelivery(kit.delivery("d"))]).await;
    assert_eq!(kit.claimed_deliveries(9).await, ["d"]);
    let parts_sent = |id: &str| Op::PartsSent {
        id: DeliveryId(id.to_owned()),
        parts: 2,
    };
    kit.apply([parts_sent("d"), parts_sent("absent")]).await;
    assert!(kit.claimed_deliveries(9).await.is_empty());

    let kit = kit.crash().await;
    let again = eventually("the delivery", async || {
        kit.claim_deliveries("ops", 9)
            .await
            .unwrap()
            .deliveries
            .pop()
    });
    assert_eq!(again.await.parts_sent, 2);
    assert_eq!(kit.counts().await.unwrap().pending_deliveries, 1);
}

async fn deliveries_are_listed_newest_first(kind: Kind) {
    use DeliveryState::{Dead, Pending, Sent};
    let kit = Kit::new(kind).await;
    for (id, run, state) in [
        ("z", 1, Sent),
        ("y", 1, Dead),
        ("x", 2, Pending),
        ("w", 2, Dead),
    ] {
        let pending = Delivery {
            run: Some(RunId(run)),
            ..kit.delivery(id)
        };
        kit.apply([Op::PutDelivery(pending.clone())]).await;
        kit.apply([Op::PutDelivery(Delivery { state, ..pending })])
            .await;
        kit.pass(1);
    }
    let kit = kit.restart().await;
    let listed = async |id: Option<&str>, run: Option<u128>, state, limit| {
        let (id, run) = (id.map(|id| DeliveryId(id.to_owned())), run.map(RunId));
        let found = kit
            .deliveries(&DeliveryFilter {
                id,
                run,
                state,
                limit,
            })
            .await
            .unwrap();
        String::from_iter(found.into_iter().map(|delivery| delivery.id.0))
    };
    assert_eq!(listed(None, None, None, 3).await, "wxy");
    assert_eq!(listed(None, None, Some(Dead), 9).await, "wy");
    assert_eq!(listed(None, Some(1), None, 9).await, "yz");
    assert_eq!(listed(None, Some(1), Some(Sent), 1).await, "z");
    assert_eq!(listed(Some("x"), None, None, 9).await, "x");
    assert_eq!(listed(Some("x"), None, Some(Dead), 9).await, "");
    assert_eq!(kit.claimed_deliveries(9).await, ["x"]);
    let counts = kit.counts().await.unwrap();
    assert_eq!((counts.pending_deliveries, counts.dead_deliveries), (1, 2));

    let channel = nightdesk_core::outbox::alerts::QUEUE.to_owned();
    kit.apply([Op::PutDelivery(Delivery {
        channel,
        ..kit.delivery("v")
    })])
    .await;
    let counts = kit.counts().await.unwrap();
    assert_eq!((counts.pending_deliveries, counts.queued_alerts), (2, 1));
}
