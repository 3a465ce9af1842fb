//! What only the store in a folder has to get right.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use nightdesk::store::{self, Op, OpenError};
use nightdesk_triggers::Outcome;

use super::kit::*;

fn folder(kit: &Kit) -> PathBuf {
    kit.dir.path().join("store")
}

fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = walkdir::WalkDir::new(folder)
        .into_iter()
        .map(|entry| entry.unwrap().into_path());
    paths
        .filter_map(|path| Some((path.clone(), fs::read(path).ok()?)))
        .collect()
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
    let before = contents(&folder(&kit));
    let opened = kit.reopen().await;
    assert!(contents(&folder(&kit)) == before, "the folder was changed");
    opened.err().expect("the store should be refused")
}

#[tokio::test]
async fn a_second_opener_is_told_that_the_store_is_in_use() {
    let kit = Kit::new(Kind::Sled).await;
    let second = store::open(&kit.location, kit.clock.clone()).await;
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
    let opened = kit.reopen().await;
    assert!(matches!(opened, Err(OpenError::Damaged { .. })));
}

#[tokio::test]
async fn a_newer_format_is_refused() {
    let upgrade =
        |folder: &Path| fs::write(folder.join("nightdesk.json"), r#"{"format":2}"#).unwrap();
    let refusal = refusal_after(upgrade).await;
    assert!(
        matches!(refusal, OpenError::Newer { found: 2, known: 1 }),
        "{refusal}"
    );
}

#[tokio::test]
async fn a_damaged_store_is_refused_and_left_as_it_is() {
    type Harm = fn(&mut Vec<u8>);
    let harms: [(&str, Harm); 6] = [
        ("db", |data| data.clear()),
        ("db", |data| data.truncate(data.len() / 3)),
        ("db", |data| *data = noise(data.len())),
        ("db", |data| data[..600_000].fill(0)),
        ("db", |data| data[100_000..101_000].fill(7)),
        ("nightdesk.json", |label| label.truncate(3)),
    ];
    for (number, (name, harm)) in harms.into_iter().enumerate() {
        let refusal = refusal_after(|folder| {
            let mut bytes = fs::read(folder.join(name)).unwrap();
            harm(&mut bytes);
            fs::write(folder.join(name), bytes).unwrap();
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
