//! Damage to the folder is noticed, however the store was stopped and however large it is.

use std::fs;
use std::path::{Path, PathBuf};

use nightdesk_core::event::Outcome;
use nightdesk_core::store::StoreError;
use nightdesk_host::store::{Compaction, Item};
use nightdesk_store::{OpenError, backup};

use super::kit::*;
use crate::support::eventually;

fn edit(file: PathBuf, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(&file).unwrap();
    change(&mut bytes);
    fs::write(file, bytes).unwrap();
}

/// Flips a bit in each copy of `part`.
fn spoil(bytes: &mut [u8], part: &[u8]) {
    let places = Vec::from_iter((0..bytes.len()).filter(|at| bytes[*at..].starts_with(part)));
    assert!(!places.is_empty(), "there is nothing to spoil");
    places.into_iter().for_each(|at| bytes[at] ^= 1);
}

/// With runs, and with files that are in the tree.
async fn filled(files: u128) -> Kit {
    let kit = Kit::new(Kind::Sled).await;
    for id in 0..files {
        kit.complete(run(id), Outcome::Done).await;
        kit.apply([blob(id, "file", noise(530_000 + id as usize))])
            .await;
    }
    kit
}

async fn refusal(kit: &Kit) -> String {
    let refusal = kit.reopen().await.err().expect("it should be refused");
    assert!(matches!(refusal, OpenError::Damaged { .. }), "{refusal}");
    refusal.to_string()
}

/// The files that a kill leaves, with two commits in the log.
async fn killed() -> (Kit, Files, Vec<Item>) {
    // After a long stall, a commit goes straight into the tree.
    eventually("commits in the log", async || {
        let kit = filled(2).await;
        kit.apply([put("first", "in the middle")]).await;
        kit.apply([put("last", "at the end")]).await;
        let items = kit.items().await;
        let files = kit.kill().await;
        let log = files[Path::new("log")].clone()?;
        let has = |text: &str| log.windows(text.len()).any(|it| it == text.as_bytes());
        (has("in the middle") && has("at the end")).then_some((kit, files, items))
    })
    .await
}

#[tokio::test]
async fn a_store_that_is_wrecked_is_refused_with_the_way_out() {
    let (kit, files, _) = killed().await;
    type Harm = fn(&mut Vec<u8>);
    let harms: [(&str, Harm); 10] = [
        ("db", |data| data.clear()),
        ("db", |data| data.truncate(data.len() / 3)),
        ("db", |data| *data = noise(data.len())),
        ("db", |data| data[..600_000].fill(0)),
        ("nightdesk.json", |label| label.truncate(3)),
        ("log", |log| log.clear()),
        ("log", |log| log[3] ^= 1),
        ("log", |log| log.truncate(40)),
        ("log", |log| spoil(log, b"in the middle")),
        ("log", |log| spoil(log, b"at the end")),
    ];
    for (name, harm) in harms {
        kit.put_back(&files);
        edit(kit.folder().join(name), harm);
        assert!(refusal(&kit).await.contains("nightdesk restore"));
    }
    for name in ["db", "log", "nightdesk.json"] {
        kit.put_back(&files);
        fs::remove_file(kit.folder().join(name)).unwrap();
        refusal(&kit).await;
    }
}

/// Much of sled's file is dead, so a change need not do harm.
#[tokio::test]
async fn after_a_crash_a_changed_bit_is_refused_or_harmless() {
    let (kit, files, items) = killed().await;
    let (mut dice, mut refusals) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..25 {
        kit.put_back(&files);
        edit(kit.folder().join("db"), |data| {
            let at = dice.usize(..data.len());
            data[at] ^= 1 << dice.u8(..8);
        });
        match kit.reopen().await {
            Err(OpenError::Damaged { .. }) => refusals += 1,
            opened => {
                let kit = kit.with(opened.unwrap());
                assert!(kit.items().await == items, "the damage went unnoticed");
                kit.close().await;
            }
        }
    }
    assert!(refusals > 0);
}

#[tokio::test]
async fn a_tree_that_is_a_checkpoint_behind_its_log_is_refused() {
    let kit = filled(1).await;
    let earlier = files_in(&kit.folder());
    kit.apply([blob(0, "later", noise(600_000))]).await;
    let mut files = kit.kill().await;
    files.extend(earlier.into_iter().filter(|(name, _)| name != "log"));
    kit.put_back(&files);
    assert!(refusal(&kit).await.contains("has lost commits"));
}

/// sled's own checksums cannot see a row that is whole, but is not the one that was written.
#[tokio::test]
async fn a_row_that_is_lost_added_or_changed_is_noticed() {
    let kit = Kit::new(Kind::Sled).await;
    kit.apply([put("a", 1), put("b", 2)]).await;
    kit.close().await;
    let files = files_in(&kit.folder());
    for (key, is_removed) in [("da/", true), ("da/", false), ("dc/", false)] {
        kit.put_back(&files);
        let db = sled::open(kit.folder()).unwrap();
        let other = db.get("db/").unwrap().unwrap();
        drop(db.fetch_and_update(key, |_| (!is_removed).then(|| other.clone())));
        db.flush().unwrap();
        drop(db);
        assert!(refusal(&kit).await.contains("not those that were written"));
    }
}

/// A store that is too large to read at the start, with a changed bit in one of its files.
pub async fn large_and_damaged() -> Kit {
    // The start writes sled's snapshot, after which it does not read those pages again.
    let kit = filled(17).await.restart().await;
    kit.close().await;
    edit(kit.folder().join("db"), |data| {
        spoil(data, &noise(530_005)[100_100..100_132]);
    });
    kit
}

#[tokio::test]
async fn damage_to_a_large_store_stops_it_and_is_never_copied() {
    let kit = large_and_damaged().await;
    let files = files_in(&kit.folder());
    let file = kit.dir.path().join("backup.json");
    for way in ["verify", "compact", "backup"] {
        kit.put_back(&files);
        let store = kit.reopen().await.unwrap();
        let error = match way {
            "verify" => store.verify().await.unwrap_err().into(),
            "compact" => store.compact(Compaction::Now).await.unwrap_err().into(),
            _ => backup::write(&*store, &file).await.unwrap_err(),
        };
        assert!(error.to_string().contains("is damaged"), "{way}: {error}");
        let later = kit.with(store).attempt([put("later", 1)]).await;
        assert!(matches!(later, Err(StoreError::Failing(why)) if why.contains("is damaged")));
        refusal(&kit).await;
    }
    assert!(!file.exists());
}

#[tokio::test]
async fn the_file_of_a_large_value_goes_with_it_and_damage_to_it_is_noticed() {
    let kit = Kit::new(Kind::Sled).await;
    let large = kit.folder().join("large");
    kit.apply([put("gone", "x".repeat(2_000_000))]).await;
    kit.apply([put("gone", 1), put("kept", "y".repeat(2_000_000))])
        .await;
    assert_eq!(kit.compact(Compaction::Now).await, Ok(true));
    kit.close().await;
    let (files, names) = (
        files_in(&kit.folder()),
        Vec::from_iter(files_in(&large).into_keys()),
    );
    let [name] = &names[..] else {
        panic!("one file should be left: {names:?}");
    };
    let harms: [fn(PathBuf); 3] = [
        |file| fs::remove_file(file).unwrap(),
        |file| edit(file, |value| value[1_000_000] ^= 1),
        |file| edit(file, |value| value.truncate(1_000_000)),
    ];
    for harm in harms {
        kit.put_back(&files);
        harm(large.join(name));
        let store = kit.reopen().await.unwrap();
        let read = store.raw_document(&key("kept")).await;
        assert!(matches!(read, Err(StoreError::Unreadable(_))));
        store.verify().await.unwrap_err();
        store.close().await;
        assert!(refusal(&kit).await.contains("large/"));
    }
}
