//! The power fails at every moment of real work, and what was promised must still be there.
//!
//! The work's system calls are replayed on a model of the disk, which forgets what was not synced.
//! The real store then opens each set of files that could be left.

mod disk;
mod rig;
mod trace;

use std::fs;
use std::path::Path;
use std::sync::Arc;

use nightdesk_core::store::{Commit, Key, Op, upgrade_mark};
use nightdesk_host::clock::SystemClock;
use nightdesk_host::store::{Compaction, Store};
use nightdesk_store::{Location, OpenError, backup, moved};
use tempfile::TempDir;

use super::kit::{Files, Kind, Kit, files_in, json, key, put, write_files};
use super::postgres::Postgres;
use crate::support::repository;
use rig::{Outcome, Rig, Step};

const STORE: &str = "data/store";
/// Too large for the log, so it goes straight into the tree with a checkpoint.
const HUGE: usize = 530_000;
/// Too large for the tree, so it gets a file of its own.
const LARGE: usize = 1_100_000;

async fn open(root: &Path) -> Result<Arc<dyn Store>, OpenError> {
    nightdesk_store::open(&Location::Folder(root.join(STORE)), Arc::new(SystemClock)).await
}

/// The folder must outlive the store.
async fn recover(files: &Files) -> (TempDir, Result<Arc<dyn Store>, OpenError>) {
    let root = TempDir::new().unwrap();
    write_files(files, root.path());
    let opened = open(root.path()).await;
    (root, opened)
}

/// Stores a document, and promises it by its key.
async fn commit(step: &Step, store: &dyn Store, name: &str, size: usize) {
    let ops = [put(&format!("kept/{name}"), "x".repeat(size))];
    store.commit(Commit::of(ops)).await.unwrap();
    step.promise(&format!("kept/{name}"));
}

async fn open_commit_and_die(step: &Step) {
    let store = open(&step.root).await.unwrap();
    commit(step, &*store, "one", 1).await;
    step.die();
}

/// Each outcome must open, and have every document that was promised. `check` may ask for more.
async fn assert_kept(outcomes: &[Outcome], check: impl AsyncFn(&Arc<dyn Store>)) {
    for Outcome { files, promises } in outcomes {
        let (_root, store) = recover(files).await;
        let store = store.unwrap_or_else(|error| panic!("after {promises:?}: {error}"));
        for name in promises
            .iter()
            .filter(|promise| promise.starts_with("kept/"))
        {
            let found = store.raw_document(&key(name)).await.unwrap();
            assert!(found.is_some(), "after {promises:?}, {name} is lost");
        }
        check(&store).await;
        store.close().await;
    }
    assert!(outcomes.iter().any(|outcome| !outcome.promises.is_empty()));
}

#[tokio::test]
async fn no_commit_is_lost_in_a_new_store_or_around_a_clean_stop() {
    let rig = Rig::new(async |step| {
        let store = open(&step.root).await.unwrap();
        for (name, size) in [
            ("logged", 1),
            ("checkpointed", HUGE),
            ("over the old log", 1),
        ] {
            commit(step, &*store, &format!("{name} {}", step.number), size).await;
        }
        store.close().await;
    });
    assert_kept(&rig.await.outcomes(2), async |_| {}).await;
}

#[tokio::test]
async fn no_commit_is_lost_in_the_recovery_from_a_kill() {
    let rig = Rig::new(async |step| {
        let store = open(&step.root).await.unwrap();
        commit(step, &*store, &step.number.to_string(), 1).await;
        if step.number == 0 {
            // The next process finds a checkpoint that is written and not synced.
            let unanswered = Commit::of([put("unanswered", "x".repeat(HUGE))]);
            store.commit(unanswered).await.unwrap();
        }
        step.die();
    });
    assert_kept(&rig.await.outcomes(3), async |_| {}).await;
}

#[tokio::test]
async fn no_commit_is_lost_around_a_compaction() {
    let rig = Rig::new(async |step| {
        let store = open(&step.root).await.unwrap();
        commit(step, &*store, &format!("before {}", step.number), 1).await;
        assert_eq!(store.compact(Compaction::Now).await, Ok(true));
        commit(step, &*store, &format!("after {}", step.number), 1).await;
        store.close().await;
    });
    assert_kept(&rig.await.outcomes(2), async |_| {}).await;
}

#[tokio::test]
async fn no_large_value_is_lost_or_left_behind_when_it_is_replaced() {
    let rig = Rig::new(async |step| {
        let store = open(&step.root).await.unwrap();
        commit(step, &*store, "large", LARGE).await;
        commit(step, &*store, "large", LARGE + 1).await;
        step.die();
    });
    let outcomes = rig.await.outcomes(1);
    assert_kept(&outcomes, async |store| store.verify().await.unwrap()).await;
    for outcome in outcomes {
        let (root, store) = recover(&outcome.files).await;
        let left = root.path().join(STORE).join("large").read_dir();
        assert!(left.map_or(0, Iterator::count) <= 1);
        store.unwrap().close().await;
    }
}

/// sled puts a page this large into a file of its own, which it never syncs. No key of the daemon's
/// is nearly this long. A cut in the middle of such a checkpoint can leave a store that is refused.
#[tokio::test]
async fn a_finished_commit_of_very_long_keys_is_not_lost() {
    let rig = Rig::new(async |step| {
        let store = open(&step.root).await.unwrap();
        let long =
            |number| (0..300).fold(key("kept").and(number), |key, _| key.and("k".repeat(90)));
        let ops = (0..20).map(|number| Op::put(long(number), &1, None));
        store.commit(Commit::of(Vec::from_iter(ops))).await.unwrap();
        step.promise(long(19).as_str().trim_end_matches('/'));
        step.die();
    });
    let rig = rig.await;
    let mut outcomes = rig.outcomes(1);
    outcomes.retain(|outcome| !outcome.promises.is_empty());
    assert_kept(&outcomes, async |_| {}).await;
    assert!(!files_in(&rig.root().join(STORE).join("blobs")).is_empty());
}

#[tokio::test]
async fn an_old_folder_is_never_taken_for_a_converted_one() {
    let rig = Rig::new(open_commit_and_die).await;
    let old = files_in(&repository().join("tests/fixtures/format-1/store"));
    write_files(&old, &rig.root().join(STORE));
    assert_kept(&rig.outcomes(1), async |store| {
        assert!(store.raw_document(&upgrade_mark()).await.unwrap().is_some());
    })
    .await;
}

#[tokio::test]
async fn a_new_store_never_replays_a_log_that_was_left() {
    let rig = Rig::new(open_commit_and_die).await;
    let old = Kit::new(Kind::Sled).await;
    old.apply([put("old", 1)]).await;
    let mut left = files_in(&old.dir.path().join("store"));
    left.retain(|name, _| name == Path::new("log"));
    write_files(&left, &rig.root().join(STORE));
    assert_kept(&rig.outcomes(1), async |store| {
        assert_eq!(store.raw_document(&Key::new("old")).await, Ok(None));
    })
    .await;
}

#[tokio::test]
async fn a_backup_is_whole_or_absent_and_there_once_it_is_reported() {
    let rig = Rig::new(async |step| {
        let store = open(&step.root).await.unwrap();
        backup::write(&*store, &step.root.join("backup"))
            .await
            .unwrap();
        step.promise("backup");
        step.die();
    });
    let rig = rig.await;
    let outcomes = rig.outcomes(1);
    let whole = Some(fs::read(rig.root().join("backup")).unwrap().into());
    for Outcome { files, promises } in outcomes {
        match files.get(Path::new("backup")) {
            Some(found) => assert_eq!(*found, whole),
            None => assert_eq!(promises, [""; 0]),
        }
    }
}

#[tokio::test]
async fn a_folder_that_was_reported_as_moved_says_where_to() {
    let rig = Rig::new(async |step| {
        moved::mark(&step.root.join(STORE), "postgres://127.0.0.1/elsewhere").unwrap();
    });
    let rig = rig.await;
    fs::create_dir_all(rig.root().join(STORE)).unwrap();
    let mut outcomes = rig.outcomes(1);
    outcomes.retain(|outcome| !outcome.promises.is_empty());
    assert!(!outcomes.is_empty());
    for Outcome { files, .. } in outcomes {
        let refusal = recover(&files).await.1.err();
        assert!(
            matches!(refusal, Some(OpenError::Moved { place, .. }) if place.contains("elsewhere"))
        );
    }
}

/// The server's own setting would keep a commit in memory for ten seconds.
#[tokio::test]
async fn a_commit_outlasts_a_database_that_is_set_to_answer_early() {
    let lazy = [
        "fsync=off",
        "synchronous_commit=off",
        "wal_writer_delay=10s",
    ];
    let mut server = Postgres::start(&lazy).await;
    let url = server.database().await;
    let kit = Kit::on(&url).await;
    kit.apply([put("kept", 1)]).await;
    server.crash().await;
    server.resume().await;
    assert_eq!(Kit::on(&url).await.value("kept").await, Some(json(1)));
}
