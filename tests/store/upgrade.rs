//! The mark by which a store says that it has data of format 1.

use std::fs;
use std::path::PathBuf;

use nightdesk_core::store::{Json, Op, upgrade_mark};
use nightdesk_store::{Location, backup};

use super::kit::*;
use super::postgres::{connect, fresh_database};
use crate::support::repository;

on_both!(
    opening_an_old_store_marks_it_once,
    restoring_an_old_backup_marks_the_store,
    a_copy_is_marked_if_its_original_was,
);

fn fixture(name: &str) -> PathBuf {
    repository().join("tests/fixtures/format-1").join(name)
}

async fn old_database() -> String {
    let url = fresh_database().await;
    let dump = fs::read_to_string(fixture("postgres.sql")).unwrap();
    let client = connect(&url).await.unwrap();
    client.batch_execute(&dump).await.unwrap();
    url
}

async fn old_store(kind: Kind) -> Kit {
    if kind == Kind::Postgres {
        return Kit::on(&old_database().await).await;
    }
    let copy = |dir: &tempfile::TempDir| {
        let folder = dir.path().join("store");
        write_files(&files_in(&fixture("store")), &folder);
        Location::Folder(folder)
    };
    Kit::at(copy).await
}

async fn is_marked(kit: &Kit) -> bool {
    let mark = kit.raw_document(&upgrade_mark()).await.unwrap();
    assert!(mark.as_ref().is_none_or(|mark| mark.as_str() == "{}"));
    mark.is_some()
}

async fn opening_an_old_store_marks_it_once(kind: Kind) {
    assert!(!is_marked(&Kit::new(kind).await.restart().await).await);
    let kit = old_store(kind).await.crash().await;
    assert!(is_marked(&kit).await);
    kit.apply([Op::Delete(upgrade_mark())]).await;
    assert!(!is_marked(&kit.restart().await).await);
}

async fn restoring_an_old_backup_marks_the_store(kind: Kind) {
    let kit = Kit::new(kind).await;
    let restored = kit.restore(&fixture("backup.json"), vec![]).await;
    assert!(restored.unwrap().blobs > 0);
    assert!(is_marked(&kit).await);
}

async fn a_copy_is_marked_if_its_original_was(kind: Kind) {
    for was_marked in [false, true] {
        let original = Kit::new(Kind::Sled).await;
        let [restored, migrated] = [Kit::new(kind).await, Kit::new(kind).await];
        let empty_object = Json::from_stored("{}".to_owned()).unwrap();
        let mark = [Op::put(upgrade_mark(), &empty_object, None)];
        if was_marked {
            original.apply(mark).await;
        } else {
            // As in an empty store of format 1, which still counts as empty.
            restored.apply(mark.clone()).await;
            migrated.apply(mark).await;
        }
        let file = original.dir.path().join("backup.json");
        backup::write(&*original, &file).await.unwrap();
        restored.restore(&file, vec![]).await.unwrap();
        backup::migrate(&*original, &*migrated, &|_| {}, || Ok(()))
            .await
            .unwrap();
        assert_eq!(is_marked(&restored).await, was_marked);
        assert_eq!(is_marked(&migrated).await, was_marked);
    }
}

#[tokio::test]
async fn a_copy_of_a_database_is_upgraded_while_an_older_node_uses_the_original() {
    let older_node = connect(&old_database().await).await.unwrap();
    let name_session =
        "SELECT set_config('application_name', 'nightdesk ' || id, false) FROM nightdesk.nodes";
    older_node.batch_execute(name_session).await.unwrap();
    assert!(is_marked(&old_store(Kind::Postgres).await).await);
}
