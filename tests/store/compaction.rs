//! The folder gives space back, and forgets what was removed.

use futures_util::future::join_all;
use nightdesk_core::event::Outcome;
use nightdesk_core::id::RunId;
use nightdesk_core::store::{Json, Op};
use nightdesk_host::store::{Compaction, Item};
use tokio_util::sync::CancellationToken;

use super::kit::*;

fn size(kit: &Kit) -> usize {
    let files = files_in(&kit.folder());
    files.values().flatten().map(|file| file.len()).sum()
}

fn has_trace(kit: &Kit, bytes: &[u8]) -> bool {
    let files = files_in(&kit.folder());
    let mut contents = files.values().flatten();
    contents.any(|file| file.windows(bytes.len()).any(|it| it == bytes))
}

#[tokio::test]
async fn space_comes_back_once_most_rows_are_pruned() {
    let kit = Kit::new(Kind::Sled).await;
    for id in 0..40 {
        kit.complete(run(id), Outcome::Done).await;
        kit.apply([blob(id, "file", noise(500_000))]).await;
    }
    let compact = async || kit.compact(Compaction::IfDue).await.unwrap();
    assert!(!compact().await, "a full store needs none");
    kit.pass(1);
    kit.complete(run(99), Outcome::Done).await;
    kit.prune_all().await;
    // The rows reach the tree with the next checkpoint.
    kit.apply([blob(99, "file", noise(600_000))]).await;
    let (items, before) = (kit.items().await, size(&kit));

    assert!(compact().await);
    assert!(size(&kit) < before / 5, "{before} to {}", size(&kit));
    assert!(!compact().await, "one is enough");
    assert!(kit.crash().await.items().await == items);
}

#[tokio::test]
async fn what_was_removed_leaves_the_files_within_a_week() {
    let kit = Kit::new(Kind::Sled).await;
    let [in_tree, in_log, kept] = [100, 101, 102].map(noise);
    kit.complete(run(1), Outcome::Done).await;
    kit.apply([blob(1, "old", in_tree.clone())]).await;
    let kit = kit.restart().await;
    kit.start(run(2)).await;
    kit.apply([
        blob(1, "new", in_log.clone()),
        blob(2, "kept", kept.clone()),
    ])
    .await;
    kit.pass(7 * 24 * 3600 - 1);
    kit.prune_all().await;
    assert_eq!(kit.compact(Compaction::IfDue).await, Ok(false));
    assert!(has_trace(&kit, &in_tree));

    kit.pass(1);
    assert_eq!(kit.compact(Compaction::IfDue).await, Ok(true));
    let found = [in_tree, in_log, kept].map(|bytes| has_trace(&kit, &bytes));
    assert_eq!(found, [false, false, true]);
    let kit = kit.restart().await;
    assert_eq!(kit.compact(Compaction::IfDue).await, Ok(false));
}

/// Large values make checkpoints, which change rows on both sides of where the copy has come to.
#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn commits_go_on_through_compactions_and_none_is_lost() {
    let (kit, done) = (Kit::new(Kind::Sled).await, CancellationToken::new());
    let keys = Vec::from_iter((0..3000).map(|number| key(&format!("row/{number}"))));
    let mut expected: Vec<Option<Json>> = vec![Some(json(0)); keys.len()];
    let first = keys.iter().map(|key| Op::put(key.clone(), &0, None));
    kit.apply(Vec::from_iter(first)).await;
    kit.start(run(1)).await;
    let write = async {
        let (mut dice, mut rounds) = (fastrand::Rng::with_seed(2), 0);
        while !done.is_cancelled() {
            let mut ops = vec![blob(1, "file", vec![rounds as u8; 530_000])];
            for index in std::iter::repeat_with(|| dice.usize(..keys.len())).take(20) {
                let (key, is_kept) = (keys[index].clone(), index % 3 != rounds % 3);
                expected[index] = is_kept.then(|| json(rounds));
                ops.push(match is_kept {
                    true => Op::put(key, &rounds, None),
                    false => Op::Delete(key),
                });
            }
            kit.apply(ops).await;
            rounds += 1;
        }
        rounds
    };
    let tend = async {
        for _ in 0..2 {
            let (compacted, verified) = tokio::join!(kit.compact(Compaction::Now), kit.verify());
            assert_eq!((compacted, verified), (Ok(true), Ok(())));
        }
        done.cancel();
    };
    assert!(tokio::join!(write, tend).0 > 4);
    let kit = kit.crash().await;
    kit.verify().await.unwrap();
    assert!(kit.get(&keys).await.unwrap() == expected);
}

#[tokio::test]
async fn a_backup_under_way_outlasts_a_compaction() {
    let kit = Kit::new(Kind::Sled).await;
    join_all((0..100).map(|id| kit.complete(run(id), Outcome::Done))).await;
    let expected = kit.items().await;
    let (sender, mut receiver) = tokio::sync::mpsc::channel(1);
    let receive = async {
        let mut items: Vec<Item> = Vec::from_iter(receiver.recv().await);
        kit.pass(1);
        kit.prune_all().await;
        assert_eq!(kit.compact(Compaction::Now).await, Ok(true));
        while receiver.recv_many(&mut items, 4).await > 0 {}
        items
    };
    assert!(tokio::join!(kit.export(sender), receive).1 == expected);
}

/// Checkpoints fall anywhere in a journal, and so cut it into packs anywhere.
#[tokio::test]
async fn a_journal_reads_the_same_however_it_is_packed() {
    let (mut kit, mut dice) = (Kit::new(Kind::Sled).await, fastrand::Rng::with_seed(3));
    kit.enqueue([run(1)]).await;
    let (mut lease, mut expected) = (kit.seize(1).await, vec![json("start")]);
    for round in 0..150 {
        let size = dice.choice([1, 300, 30_000]).unwrap();
        let record = json(format!("{round} \u{1e}{}", "x".repeat(size)));
        let index = dice.usize(..expected.len());
        match dice.u8(..10) {
            0 => {
                kit = kit.restart().await;
                lease = kit.seize(1).await;
            }
            1 => {
                expected[index] = record.clone();
                let (run, index) = (RunId(1), index as u32);
                kit.apply([Op::Rewrite { run, index, record }]).await;
            }
            _ => {
                expected.push(record.clone());
                kit.under(lease, [Op::Append(record)]).await;
            }
        }
        let found = kit.journal(RunId(1), index as u32).await.unwrap();
        assert!(found == expected[index..], "round {round}");
    }
    let records = kit.items().await.into_iter().filter_map(|item| match item {
        Item::Record { value, .. } => Some(value),
        _ => None,
    });
    assert!(records.eq(expected));
    kit.under(lease, [finish(Outcome::Done)]).await;
    kit.pass(1);
    kit.prune_all().await;
    assert_eq!(kit.restart().await.items().await, []);
}

/// Each stored value refers to the dictionary's bytes, so a change would garble them all.
#[test]
fn the_dictionary_is_as_it_was_released() {
    let dictionary = include_bytes!("../../crates/store/src/embedded/dictionary.txt");
    let hash = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, dictionary);
    assert_eq!(hex::encode(&hash.as_ref()[..8]), "e947491bd265bfae");
}
