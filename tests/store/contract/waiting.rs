use nightdesk_core::event::Outcome;
use nightdesk_core::id::RunId;
use nightdesk_core::store::{Commit, NewRun, Op, Status, StoreError, Turn};

use crate::store::kit::*;
use crate::support::eventually;

on_both!(
    a_timer_wakes_its_run_on_time,
    a_delayed_run_joins_its_thread_when_it_is_due,
    more_timers_than_one_batch_all_wake,
    a_run_cannot_stop_with_unread_messages,
    a_post_wakes_a_run_and_cancels_its_timer,
    a_signal_wakes_those_parked_on_it_now,
    commits_ring,
);

async fn a_timer_wakes_its_run_on_time(kind: Kind) {
    let kit = Kit::new(kind).await;
    let (soon, late) = (kit.after(10), kit.after(20));
    kit.under(kit.start(run(1)).await, [park(Some(late), None)])
        .await;
    kit.under(kit.start(run(2)).await, [park(Some(soon), None)])
        .await;
    let kit = kit.restart().await;
    let row = kit.row(1).await;
    assert_eq!(
        (row.status, row.reason.as_deref()),
        (Status::Waiting, Some("resting"))
    );

    let agents = ["a".to_owned()];
    kit.pass(9);
    let early = kit.claim(&agents, 9).await.unwrap();
    assert_eq!((early.runs.len(), early.next_due), (0, Some(soon)));
    assert!(
        kit.claim_one(RunId(2), Turn::Respect)
            .await
            .unwrap()
            .is_none()
    );
    kit.pass(1);
    let due = kit.claim(&agents, 9).await.unwrap();
    assert_eq!((due.runs.len(), due.next_due), (1, Some(late)));
    assert_eq!(
        (due.runs[0].row.id, &due.runs[0].row.reason),
        (RunId(2), &None)
    );
    kit.pass(10);
    assert!(
        kit.claim_one(RunId(1), Turn::Respect)
            .await
            .unwrap()
            .is_some()
    );
}

async fn a_delayed_run_joins_its_thread_when_it_is_due(kind: Kind) {
    let kit = Kit::new(kind).await;
    let delayed = NewRun {
        not_before: Some(kit.after(10)),
        ..threaded(1, "t")
    };
    kit.enqueue([delayed, threaded(2, "t")]).await;
    assert_eq!(kit.row(1).await.status, Status::Waiting);
    assert_eq!(kit.thread(&key("t"), 9).await.unwrap(), [RunId(2)]);
    let second = kit.leases(9).await[0];
    kit.pass(10);
    assert!(
        kit.claim_one(RunId(1), Turn::Respect)
            .await
            .unwrap()
            .is_none()
    );
    assert!(kit.claimed(9).await.is_empty());
    assert_eq!(kit.thread(&key("t"), 9).await.unwrap(), [2, 1].map(RunId));
    kit.under(second, [finish(Outcome::Done)]).await;
    assert_eq!(kit.claimed(9).await, [1]);
}

async fn more_timers_than_one_batch_all_wake(kind: Kind) {
    let kit = Kit::new(kind).await;
    let not_before = Some(kit.after(1));
    kit.enqueue((1..=600).map(|id| NewRun {
        not_before,
        ..run(id)
    }))
    .await;
    kit.pass(1);
    let mut woken = kit.claimed(600).await;
    woken.extend(kit.claimed(600).await);
    assert_eq!(woken, Vec::from_iter(1..=600));
}

async fn a_run_cannot_stop_with_unread_messages(kind: Kind) {
    let kit = Kit::new(kind).await;
    let lease = kit.start(run(1)).await;
    kit.apply([post(1, "one"), post(1, "two")]).await;
    for stop in [park(None, None), finish(Outcome::Done)] {
        let refused = kit
            .commit(Commit::under(lease, [Op::Consume(1), stop]))
            .await;
        assert_eq!(refused, Err(StoreError::InboxNotEmpty));
    }
    kit.under(lease, [Op::Consume(1), post(1, "three")]).await;
    assert_eq!(
        kit.inbox(RunId(1)).await.unwrap(),
        [json("two"), json("three")]
    );
    kit.under(
        lease,
        [post(1, "four"), Op::Consume(9), finish(Outcome::Done)],
    )
    .await;
    assert_eq!(kit.inbox(RunId(1)).await.unwrap(), []);
    assert_eq!(
        kit.attempt([post(1, "late")]).await,
        Err(StoreError::Ended(RunId(1)))
    );
    assert_eq!(
        kit.attempt([post(2, "lost")]).await,
        Err(StoreError::NoSuchRun(RunId(2)))
    );
}

async fn a_post_wakes_a_run_and_cancels_its_timer(kind: Kind) {
    let kit = Kit::new(kind).await;
    kit.under(
        kit.start(run(1)).await,
        [park(Some(kit.after(10)), Some("s"))],
    )
    .await;
    kit.apply([post(1, "wake up")]).await;
    let claims = kit.claim(&["a".to_owned()], 9).await.unwrap();
    assert_eq!(claims.next_due, None);
    kit.under(claims.runs[0].lease, [Op::Consume(1), park(None, None)])
        .await;
    kit.pass(10);
    kit.apply([Op::Signal(key("s"))]).await;
    assert!(kit.claimed(9).await.is_empty());
}

async fn a_signal_wakes_those_parked_on_it_now(kind: Kind) {
    let kit = Kit::new(kind).await;
    kit.apply([Op::Signal(key("model"))]).await;
    for (id, signal) in [(1, "model"), (2, "model/other"), (3, "model")] {
        kit.under(kit.start(run(id)).await, [park(None, Some(signal))])
            .await;
    }
    let kit = kit.restart().await;
    assert!(kit.claimed(9).await.is_empty());
    let last = kit.start(run(4)).await;
    kit.under(last, [park(None, Some("model")), Op::Signal(key("model"))])
        .await;
    assert_eq!(kit.claimed(9).await, [1, 3, 4]);
}

async fn commits_ring(kind: Kind) {
    use futures_util::FutureExt;
    let kit = Kit::new(kind).await;
    let wakeups = kit.wakeups();
    let runs_ring =
        async || eventually("a ring", async || wakeups.runs.notified().now_or_never()).await;
    kit.enqueue([threaded(1, "t"), threaded(2, "t")]).await;
    runs_ring().await;

    let lease = kit.seize(1).await;
    let mut inbox = wakeups.inbox.subscribe();
    kit.apply([post(1, "steer")]).await;
    assert_eq!(
        eventually("the inbox", async || inbox.try_recv().ok()).await,
        RunId(1)
    );

    let mut outbox = std::pin::pin!(wakeups.outbox.notified());
    let result = Op::PutDelivery(kit.delivery("d"));
    kit.under(lease, [Op::Consume(1), finish(Outcome::Done), result])
        .await;
    eventually("the outbox", async || outbox.as_mut().now_or_never()).await;
    runs_ring().await;
}
