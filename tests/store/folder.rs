//! What only the store in a folder has to get right.

use std::fs;

use nightdesk_core::store::Op;
use nightdesk_store::OpenError;

use super::kit::*;
use crate::support::eventually;

#[tokio::test]
async fn a_second_opener_is_told_that_the_store_is_in_use() {
    let kit = Kit::new(Kind::Sled).await;
    let second = nightdesk_store::open(&kit.location, kit.clock.clone()).await;
    assert!(matches!(second, Err(OpenError::InUse)));
    kit.close().await;
    assert!(kit.reopen().await.is_ok());
}

#[tokio::test]
async fn a_newer_format_is_refused_and_left_as_it_is() {
    let kit = Kit::new(Kind::Sled).await;
    kit.close().await;
    fs::write(kit.folder().join("nightdesk.json"), r#"{"format":3}"#).unwrap();
    let before = files_in(&kit.folder());
    let refusal = kit.reopen().await.err().unwrap();
    assert!(
        matches!(refusal, OpenError::Newer { found: 3, known: 2 }),
        "{refusal}"
    );
    assert!(files_in(&kit.folder()) == before, "the folder was changed");
}

/// Each value replaces the last, so that a write that comes back out of turn shows.
#[tokio::test]
async fn a_crash_at_any_point_between_checkpoints_loses_and_revives_nothing() {
    let (mut kit, mut dice) = (Kit::new(Kind::Sled).await, fastrand::Rng::with_seed(1));
    let mut expected = [const { None }; 4];
    let keys = [0, 1, 2, 3].map(|index| key(&index.to_string()));
    for round in 0..400 {
        let (index, size) = (dice.usize(..4), dice.choice([1, 9_000, 90_000, 600_000]));
        let text = format!("{round}{}", "x".repeat(dice.usize(..=size.unwrap())));
        expected[index] = (dice.u8(..4) > 0).then(|| json(&text));
        let write = match expected[index] {
            Some(_) => Op::put(keys[index].clone(), &text, None),
            None => Op::Delete(keys[index].clone()),
        };
        kit.apply([write]).await;
        if dice.u8(..20) == 0 {
            kit = kit.crash().await;
        }
        assert!(kit.get(&keys).await.unwrap() == expected, "round {round}");
    }
}

#[tokio::test]
async fn a_commit_that_a_power_cut_tore_is_dropped_whole() {
    // After a long stall, a commit goes straight into the tree.
    let kit = eventually("a commit in the log", async || {
        let kit = Kit::new(Kind::Sled).await;
        kit.apply([put("whole", 1)]).await;
        let log = kit.folder().join("log");
        let header = fs::read(&log).unwrap()[..16].to_vec();
        kit.apply([put("torn", 2), put("with it", "the end")]).await;
        let mut bytes = fs::read(&log).unwrap();
        // The header vouches for a frame only after its sync.
        bytes[..16].copy_from_slice(&header);
        let end = bytes.windows(7).position(|text| text == b"the end")?;
        bytes[end] = 0;
        fs::write(log, bytes).unwrap();
        Some(kit)
    })
    .await;
    let kit = kit.crash().await;
    let found = kit.get(&["whole", "torn", "with it"].map(key)).await;
    assert_eq!(found.unwrap(), [Some(json(1)), None, None]);
}

#[tokio::test]
async fn a_new_store_inherits_nothing_from_a_log_that_was_left() {
    let [old, new] = [Kit::new(Kind::Sled).await, Kit::new(Kind::Sled).await];
    old.apply([put("old", 1)]).await;
    new.close().await;
    fs::remove_dir_all(new.folder()).unwrap();
    fs::create_dir(new.folder()).unwrap();
    fs::copy(old.folder().join("log"), new.folder().join("log")).unwrap();
    let new = new.crash().await.crash().await;
    assert_eq!(new.get(&[key("old")]).await.unwrap(), [None]);
}

/// sled never syncs those files, so a power cut would lose them.
#[tokio::test]
async fn sled_puts_no_value_into_a_file_of_its_own() {
    let kit = Kit::new(Kind::Sled).await;
    let lease = kit.start(run(1)).await;
    for length in (1..60).map(|n| n * 700).chain([3_000_000]) {
        let text = hex::encode(noise(length / 2));
        let ops = [
            Op::Append(json(&text)),
            put(&format!("text/{length}"), &text),
            blob(1, "file", noise(length)),
        ];
        kit.under(lease, ops).await;
        assert_eq!(kit.folder().join("blobs").read_dir().unwrap().count(), 0);
    }
}
