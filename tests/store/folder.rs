//! What only the store in a folder has to get right.

use std::fs;
use std::path::{Path, PathBuf};

use nightdesk_core::event::Outcome;
use nightdesk_core::store::Op;
use nightdesk_store::OpenError;

use super::kit::*;
use crate::support::eventually;

fn folder(kit: &Kit) -> PathBuf {
    kit.dir.path().join("store")
}

/// Harms a closed store, and returns why it is refused, having checked that it was left alone.
async fn refusal_after(harm: impl FnOnce(&Path)) -> OpenError {
    let kit = Kit::new(Kind::Sled).await;
    for id in 0..20 {
        kit.complete(run(id), Outcome::Done).await;
        kit.apply([blob(id, "file", noise(50_000))]).await;
    }
    kit.close().await;
    harm(&folder(&kit));
    let before = files_in(&folder(&kit));
    let opened = kit.reopen().await;
    assert!(files_in(&folder(&kit)) == before, "the folder was changed");
    opened.err().expect("the store should be refused")
}

#[tokio::test]
async fn a_second_opener_is_told_that_the_store_is_in_use() {
    let kit = Kit::new(Kind::Sled).await;
    let second = nightdesk_store::open(&kit.location, kit.clock.clone()).await;
    assert!(matches!(second, Err(OpenError::InUse)));
    kit.close().await;
    assert!(kit.reopen().await.is_ok());
}

#[tokio::test]
async fn a_store_that_has_lost_its_last_commit_is_refused() {
    let kit = Kit::new(Kind::Sled).await.restart().await;
    let data = folder(&kit).join("db");
    kit.apply([put("first", 1)]).await;
    let earlier = fs::read(&data).unwrap();
    kit.apply([put("last", 2)]).await;
    kit.close().await;
    fs::write(data, earlier).unwrap();
    forget_checksum(&folder(&kit));
    let opened = kit.reopen().await;
    assert!(matches!(opened, Err(OpenError::Damaged { .. })));
}

#[tokio::test]
async fn a_newer_format_is_refused() {
    let upgrade =
        |folder: &Path| fs::write(folder.join("nightdesk.json"), r#"{"format":3}"#).unwrap();
    let refusal = refusal_after(upgrade).await;
    assert!(
        matches!(refusal, OpenError::Newer { found: 3, known: 2 }),
        "{refusal}"
    );
}

fn edit(file: PathBuf, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(&file).unwrap();
    change(&mut bytes);
    fs::write(file, bytes).unwrap();
}

/// Leaves the label as a crash would.
fn forget_checksum(folder: &Path) {
    edit(folder.join("nightdesk.json"), |bytes| {
        let mut label: serde_json::Map<_, _> = serde_json::from_slice(bytes).unwrap();
        label.remove("checksum").unwrap();
        *bytes = serde_json::to_vec(&label).unwrap();
    });
}

#[tokio::test]
async fn after_a_clean_stop_one_changed_bit_is_noticed() {
    for offset in [100, 100_000, 700_000] {
        let flip = |folder: &Path| edit(folder.join("db"), |data| data[offset] ^= 1);
        let refusal = refusal_after(flip).await.to_string();
        assert!(refusal.contains("has changed since"), "{refusal}");
    }
}

#[tokio::test]
async fn a_damaged_store_is_refused_and_left_as_it_is() {
    type Harm = fn(&mut Vec<u8>);
    let harms: [(&str, Harm); 5] = [
        ("db", |data| data.clear()),
        ("db", |data| data.truncate(data.len() / 3)),
        ("db", |data| *data = noise(data.len())),
        ("db", |data| data[..600_000].fill(0)),
        ("nightdesk.json", |label| label.truncate(3)),
    ];
    for (number, (name, harm)) in harms.into_iter().enumerate() {
        let refusal = refusal_after(|folder| {
            forget_checksum(folder);
            edit(folder.join(name), harm);
        });
        let refusal = refusal.await.to_string();
        assert!(
            refusal.contains("nightdesk restore"),
            "harm {number}: {refusal}"
        );
    }
    for name in ["db", "nightdesk.json"] {
        let refusal = refusal_after(|folder| fs::remove_file(folder.join(name)).unwrap()).await;
        assert!(matches!(refusal, OpenError::Damaged { .. }), "{refusal}");
    }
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
        kit.apply([put("torn", 2), put("with it", "the end")]).await;
        let log = folder(&kit).join("log");
        let mut bytes = fs::read(&log).unwrap();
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
    fs::remove_dir_all(folder(&new)).unwrap();
    fs::create_dir(folder(&new)).unwrap();
    fs::copy(folder(&old).join("log"), folder(&new).join("log")).unwrap();
    let new = new.crash().await.crash().await;
    assert_eq!(new.get(&[key("old")]).await.unwrap(), [None]);
}

/// sled never syncs those files, so a power cut would lose them.
#[tokio::test]
async fn no_value_is_put_into_a_file_of_its_own() {
    let kit = Kit::new(Kind::Sled).await;
    let lease = kit.start(run(1)).await;
    for length in (1..60).map(|n| n * 700).chain([3_000_000]) {
        let text = "x".repeat(length);
        let ops = [
            Op::Append(json(&text)),
            put(&format!("text/{length}"), &text),
            blob(1, "file", noise(length)),
        ];
        kit.under(lease, ops).await;
        assert_eq!(folder(&kit).join("blobs").read_dir().unwrap().count(), 0);
    }
}
