//! The two back ends keep their queues in different ways. Given the same calls, they must agree.

use fastrand::Rng;
use nightdesk_core::event::Outcome;
use nightdesk_core::id::RunId;
use nightdesk_core::store::{Commit, Delivery, DeliveryState, Lease, NewRun, Op, RunFilter, Turn};

use super::kit::*;
use nightdesk_host::store::Item;

const RUNS: u128 = 30;

/// Makes random calls, and returns every answer as text.
async fn history(kind: Kind, seed: u64) -> Vec<String> {
    let (mut kit, mut rng) = (Kit::new(kind).await, Rng::with_seed(seed));
    let (mut answers, mut leases) = (Vec::new(), Vec::<Lease>::new());
    for _ in 0..500 {
        answers.push(match rng.u8(..40) {
            0 => {
                kit = kit.restart().await;
                format!("{:?}", kit.counts().await)
            }
            1..=3 => {
                kit.pass(1);
                format!("{:?}", kit.prune(kit.after(0)).await)
            }
            4..=11 => {
                let claims = kit
                    .claim(&["a", "b"].map(String::from), rng.usize(..4))
                    .await
                    .unwrap();
                leases.extend(claims.runs.iter().map(|claim| claim.lease));
                format!("{claims:?}")
            }
            12 => {
                let claim = kit
                    .claim_one(RunId(rng.u128(..RUNS)), Turn::Ignore)
                    .await
                    .unwrap();
                leases.extend(claim.as_ref().map(|claim| claim.lease));
                format!("{claim:?}")
            }
            13 => format!("{:?}", kit.claimed_deliveries(99).await),
            14 => format!("{:?}", kit.thread(&key("t"), 99).await),
            15..=27 if !leases.is_empty() => {
                let lease = leases.swap_remove(rng.usize(..leases.len()));
                let ops = [
                    Op::Consume(rng.usize(..9)),
                    any_op(&kit, &mut rng),
                    any_stop(&kit, &mut rng),
                ];
                let answer = kit.commit(Commit::under(lease, ops)).await;
                leases.extend((answer.is_err() && rng.u8(..4) > 0).then_some(lease));
                format!("{answer:?}")
            }
            _ => format!("{:?}", kit.attempt([any_op(&kit, &mut rng)]).await),
        });
    }
    let all = RunFilter {
        limit: 99,
        ..RunFilter::default()
    };
    answers.push(format!("{:?}", kit.runs(&all).await));
    answers.push(format!("{:?}", kit.unfinished_agents().await));
    let mut items = kit.items().await;
    // Each back end numbers its queue in its own way.
    items.retain(|item| !matches!(item, Item::Run(_)));
    answers.push(format!("{items:?}"));
    answers
}

fn any_op(kit: &Kit, rng: &mut Rng) -> Op {
    let id = rng.u128(..RUNS);
    match rng.u8(..14) {
        0..=3 => Op::Enqueue(NewRun {
            agent: if rng.bool() { "a" } else { "b" }.to_owned(),
            trigger: if rng.bool() { "hook" } else { "cron" }.to_owned(),
            thread: [None, Some("t"), Some("u")][rng.usize(..3)].map(key),
            not_before: Some(kit.after(rng.u64(..2))),
            parent: rng.bool().then(|| RunId(rng.u128(..RUNS))),
            ..run(id)
        }),
        4 | 5 => post(id, "hello"),
        6 => Op::Reopen {
            run: RunId(id),
            record: json("again"),
        },
        7 => Op::Signal(key("s")),
        8 => Op::PutDelivery(Delivery {
            run: Some(RunId(id)),
            state: [DeliveryState::Pending, DeliveryState::Sent][rng.usize(..2)],
            ..kit.delivery(&(id % 4).to_string())
        }),
        9 => blob(id, "file", vec![]),
        10 => hold(id, rng.u128(..RUNS)),
        11 => hold_until(id, kit.after(rng.u64(..4))),
        12 => Op::Rewrite {
            run: RunId(id),
            index: rng.u32(..2),
            record: json("rewritten"),
        },
        _ => count("budget", rng.i64(-2..4), Some(5)),
    }
}

fn any_stop(kit: &Kit, rng: &mut Rng) -> Op {
    match rng.u8(..5) {
        0 => park(Some(kit.after(rng.u64(..3))), None),
        1 => park(None, Some("s")),
        2 => Op::Release,
        _ => finish(Outcome::Done),
    }
}

#[tokio::test]
async fn both_back_ends_give_the_same_answers() {
    for seed in 0..3 {
        let (sled, postgres) =
            tokio::join!(history(Kind::Sled, seed), history(Kind::Postgres, seed));
        for (step, (sled, postgres)) in sled.iter().zip(&postgres).enumerate() {
            assert_eq!(sled, postgres, "seed {seed}, step {step}");
        }
    }
}
