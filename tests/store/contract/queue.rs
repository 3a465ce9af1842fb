use nightdesk_core::event::Outcome;
use nightdesk_core::id::RunId;
use nightdesk_core::store::{Commit, NewRun, Op, Status, StoreError, Turn};
use nightdesk_core::usage::Usage;

use crate::store::kit::*;
use crate::support::eventually;

on_both!(
    the_longest_ready_goes_first,
    agents_share_the_workers,
    triggers_share_an_agents_workers,
    agents_and_triggers_take_turns_at_a_single_worker,
    a_released_run_is_the_next_of_its_trigger,
    a_claim_says_whether_there_are_posts,
    agents_are_listed_until_their_runs_have_ended,
    a_node_claims_only_the_agents_it_knows,
    a_thread_goes_one_at_a_time_in_the_order_of_joining,
    a_run_can_be_seized_out_of_turn,
    a_reopened_run_goes_last_in_its_thread,
    a_run_that_is_passed_the_turn_goes_before_those_that_waited,
    a_crash_is_counted_until_the_run_makes_progress,
    closing_frees_runs_without_counting_a_crash,
);

fn of(agent: &str, id: u128) -> NewRun {
    NewRun {
        agent: agent.to_owned(),
        ..run(id)
    }
}

async fn the_longest_ready_goes_first(kind: Kind) {
    let kit = Kit::new(kind).await;
    kit.enqueue([run(3), run(1)]).await;
    let kit = kit.restart().await;
    kit.enqueue([run(2)]).await;
    assert!(kit.claimed(0).await.is_empty());
    assert_eq!(kit.claimed(2).await, [3, 1]);
    assert_eq!(kit.row(3).await.status, Status::Running);
    assert_eq!(kit.claimed(9).await, [2]);
    assert!(kit.claimed(9).await.is_empty());
}

async fn agents_share_the_workers(kind: Kind) {
    let kit = Kit::new(kind).await;
    kit.enqueue((1..=50).map(run)).await;
    assert_eq!(kit.claimed(2).await, [1, 2]);
    kit.enqueue((101..=104).map(|id| of("b", id))).await;
    assert_eq!(kit.claimed(1).await, [101]);
    assert_eq!(kit.claimed(7).await, [102, 3, 103, 4, 104, 5, 6]);
}

fn from(trigger: &str, id: u128) -> NewRun {
    NewRun {
        trigger: trigger.to_owned(),
        ..run(id)
    }
}

async fn triggers_share_an_agents_workers(kind: Kind) {
    let kit = Kit::new(kind).await;
    kit.enqueue((1..=50).map(run)).await;
    assert_eq!(kit.claimed(3).await, [1, 2, 3]);
    kit.enqueue((101..=104).map(|id| from("quiet", id))).await;
    assert_eq!(kit.claimed(7).await, [101, 102, 103, 4, 104, 5, 6]);
}

async fn agents_and_triggers_take_turns_at_a_single_worker(kind: Kind) {
    let kit = Kit::new(kind).await;
    let work = async |count| {
        let mut order = Vec::new();
        for _ in 0..count {
            let lease = kit.leases(1).await[0];
            kit.under(lease, [finish(Outcome::Done)]).await;
            order.push(lease.run.0);
        }
        order
    };
    kit.enqueue((1..=1000).map(run)).await;
    assert_eq!(work(2).await, [1, 2]);
    kit.enqueue([from("quiet", 2001), from("quiet", 2002)])
        .await;
    assert_eq!(work(4).await, [2001, 3, 2002, 4]);
    kit.enqueue([of("b", 3001), of("b", 3002), from("quiet", 2003)])
        .await;
    assert_eq!(work(5).await, [3001, 2003, 3002, 5, 6]);
}

async fn a_released_run_is_the_next_of_its_trigger(kind: Kind) {
    let kit = Kit::new(kind).await;
    let lease = kit.start(run(1)).await;
    kit.enqueue([run(2)]).await;
    kit.under(lease, [Op::Release]).await;
    assert_eq!(kit.row(1).await.crashes, 0);
    assert_eq!(kit.claimed(9).await, [1, 2]);
}

async fn a_claim_says_whether_there_are_posts(kind: Kind) {
    let kit = Kit::new(kind).await;
    kit.enqueue([run(1), run(2)]).await;
    kit.apply([post(2, "hello")]).await;
    let claims = kit.claim(&["a".to_owned()], 9).await.unwrap().runs;
    assert_eq!(
        Vec::from_iter(claims.iter().map(|claim| claim.has_posts)),
        [false, true]
    );
    kit.under(claims[1].lease, [Op::Consume(1), Op::Release])
        .await;
    let again = kit.claim_one(RunId(2), Turn::Respect).await.unwrap();
    assert!(!again.unwrap().has_posts);
}

async fn agents_are_listed_until_their_runs_have_ended(kind: Kind) {
    let kit = Kit::new(kind).await;
    kit.complete(of("ended", 1), Outcome::Done).await;
    kit.under(kit.start(of("waiting", 2)).await, [park(None, None)])
        .await;
    kit.enqueue([of("queued", 3), of("queued", 4)]).await;
    let kit = kit.restart().await;
    let lease = kit.start(of("running", 5)).await;
    assert_eq!(
        kit.unfinished_agents().await.unwrap(),
        ["queued", "running", "waiting"]
    );
    kit.under(lease, [finish(Outcome::Failed)]).await;
    assert_eq!(
        kit.unfinished_agents().await.unwrap(),
        ["queued", "waiting"]
    );
}

async fn a_node_claims_only_the_agents_it_knows(kind: Kind) {
    let kit = Kit::new(kind).await;
    kit.enqueue([of("new", 1), run(2)]).await;
    assert_eq!(kit.claimed(9).await, [2]);
    let claims = kit.claim(&["new".to_owned()], 9).await.unwrap();
    assert_eq!(claims.runs[0].row, kit.row(1).await);
}

async fn a_thread_goes_one_at_a_time_in_the_order_of_joining(kind: Kind) {
    let kit = Kit::new(kind).await;
    kit.enqueue([threaded(3, "t"), threaded(1, "t"), threaded(9, "other")])
        .await;
    kit.enqueue([threaded(2, "t")]).await;
    let kit = kit.restart().await;
    assert_eq!(kit.thread(&key("t"), 2).await.unwrap(), [3, 1].map(RunId));

    let first = kit.leases(9).await;
    assert_eq!(
        Vec::from_iter(first.iter().map(|lease| lease.run.0)),
        [3, 9]
    );
    kit.under(first[0], [park(None, None)]).await;
    assert!(
        kit.claimed(9).await.is_empty(),
        "a waiting run keeps its place"
    );
    kit.apply([post(3, "go on")]).await;
    for id in [3, 1, 2] {
        let [lease] = kit.leases(9).await[..] else {
            panic!("run {id} should go, alone");
        };
        assert_eq!(lease.run, RunId(id));
        kit.under(lease, [Op::Consume(1), finish(Outcome::Done)])
            .await;
    }
    assert_eq!(kit.thread(&key("t"), 9).await.unwrap(), []);
}

async fn a_run_can_be_seized_out_of_turn(kind: Kind) {
    let kit = Kit::new(kind).await;
    kit.enqueue((1..=3).map(|id| threaded(id, "t"))).await;
    let can_claim = async |id, turn| kit.claim_one(RunId(id), turn).await.unwrap().is_some();
    assert!(!can_claim(2, Turn::Respect).await);
    let second = kit.seize(2).await;
    assert!(!can_claim(2, Turn::Ignore).await, "it is held");
    kit.under(second, [finish(Outcome::Cancelled)]).await;
    assert!(!can_claim(2, Turn::Ignore).await, "it has ended");
    assert!(!can_claim(7, Turn::Ignore).await, "there is none");
    assert!(can_claim(1, Turn::Respect).await);
    assert!(kit.claimed(9).await.is_empty());
}

async fn a_run_that_is_passed_the_turn_goes_before_those_that_waited(kind: Kind) {
    let kit = Kit::new(kind).await;
    let first = kit.start(threaded(1, "t")).await;
    kit.enqueue([threaded(2, "t")]).await;
    let heir = Op::Enqueue(threaded(3, "t"));
    kit.under(first, [heir, Op::PassTurn(RunId(3)), finish(Outcome::Done)])
        .await;

    let kit = kit.restart().await;
    assert_eq!(kit.thread(&key("t"), 9).await.unwrap(), [3, 2].map(RunId));
    assert_eq!(kit.claimed(9).await, [3]);
}

async fn a_reopened_run_goes_last_in_its_thread(kind: Kind) {
    let kit = Kit::new(kind).await;
    let reopen = |id| Op::Reopen {
        run: RunId(id),
        record: json("again"),
    };
    kit.complete(threaded(1, "t"), Outcome::Failed).await;
    kit.enqueue([threaded(2, "t")]).await;
    assert_eq!(
        kit.attempt([reopen(2)]).await,
        Err(StoreError::NotEnded(RunId(2)))
    );
    assert_eq!(
        kit.attempt([reopen(3)]).await,
        Err(StoreError::NoSuchRun(RunId(3)))
    );
    kit.apply([reopen(1)]).await;

    let row = kit.row(1).await;
    assert_eq!(
        (row.status, row.reason, row.ended),
        (Status::Queued, None, None)
    );
    assert_eq!(
        kit.journal(RunId(1), 0).await.unwrap(),
        [json("start"), json("again")]
    );
    assert_eq!(kit.claimed(9).await, [2]);
    assert_eq!(kit.counts().await.unwrap().runs.get(&Status::Failed), None);
    assert_eq!(kit.prune(kit.after(9)).await, Ok(0));
}

async fn a_crash_is_counted_until_the_run_makes_progress(kind: Kind) {
    let mut kit = Kit::new(kind).await;
    let mut lease = kit.start(run(1)).await;
    for crashes in 1..=2 {
        kit = kit.crash().await;
        let old = lease;
        lease = eventually("the run", async || kit.leases(1).await.pop()).await;
        assert_eq!(kit.row(1).await.crashes, crashes);
        assert_eq!(
            kit.commit(Commit::under(old, [])).await,
            Err(StoreError::LeaseLost)
        );
    }
    kit.under(lease, [Op::Progress(Usage::default())]).await;
    assert_eq!(kit.row(1).await.crashes, 0);
}

async fn closing_frees_runs_without_counting_a_crash(kind: Kind) {
    let kit = Kit::new(kind).await;
    kit.start(run(1)).await;
    kit.close().await;
    assert!(matches!(
        kit.attempt([put("late", 1)]).await,
        Err(StoreError::Failing(_))
    ));
    let kit = kit.restart().await;
    assert_eq!(kit.claimed(9).await, [1]);
    assert_eq!(kit.row(1).await.crashes, 0);
}
