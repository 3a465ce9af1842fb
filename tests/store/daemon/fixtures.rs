//! Stores that earlier releases wrote, which every later one must open and resume.
//!
//! In each, job 1 has finished, job 2 waits for approval, job 3 was in its last model call when
//! the daemon was killed, and job 4 is queued behind job 3 in their thread.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::shop::{Shop, Step, database_for};
use crate::store::kit::{Kind, on_both};
use crate::support::Project;
use crate::support::repository;

on_both!(every_old_backup_is_restored_and_resumed);

fn fixtures() -> Vec<PathBuf> {
    let folders = repository().join("tests/fixtures").read_dir().unwrap();
    let folders = folders.map(|entry| entry.unwrap().path());
    let found = Vec::from_iter(folders.filter(|folder| folder.join("backup.json").exists()));
    assert!(!found.is_empty());
    found
}

fn copy_files(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for file in from
        .read_dir()
        .unwrap()
        .map(Result::unwrap)
        .filter(|entry| entry.path().is_file())
    {
        fs::copy(file.path(), to.join(file.file_name())).unwrap();
    }
}

async fn assert_resumes(shop: &Shop, project: Project) {
    use Step::*;
    let daemon = project.serve().await;
    let approvals = daemon.json(&["approvals", "list"]).await;
    daemon
        .json(&["approve", approvals[0]["id"].as_str().unwrap()])
        .await;
    shop.wait_for_deliveries(3).await;
    assert_eq!(shop.steps(1), []);
    assert_eq!(shop.steps(2), [Charge, LastAsk, Delivery]);
    assert_eq!(shop.steps(3), [LastAsk, Delivery]);
    assert_eq!(
        shop.steps(4),
        [FirstAsk, Lookup, SecondAsk, Charge, LastAsk, Delivery]
    );

    let done = daemon.json(&["runs", "list", "--status", "done"]).await;
    let oldest = daemon
        .json(&["runs", "show", done[3]["id"].as_str().unwrap()])
        .await;
    assert_eq!(oldest["text"], "Finished job-1.");
}

async fn every_old_backup_is_restored_and_resumed(kind: Kind) {
    for fixture in fixtures() {
        let shop = Shop::open(Duration::ZERO).await;
        let project = shop.project(database_for(kind).await.as_deref(), 2, "");
        project
            .json(&["restore", fixture.join("backup.json").to_str().unwrap()])
            .await;
        assert_resumes(&shop, project).await;
    }
}

#[tokio::test]
async fn every_old_folder_is_opened_and_resumed() {
    for fixture in fixtures() {
        let shop = Shop::open(Duration::ZERO).await;
        let project = shop.project(None, 2, "");
        copy_files(&fixture.join("store"), &project.path("data/store"));
        assert_resumes(&shop, project).await;
    }
}

#[tokio::test]
#[ignore = "adds this release's fixture to the repository"]
async fn record() {
    let fixture = repository()
        .join("tests/fixtures")
        .join(env!("CARGO_PKG_VERSION"));
    assert!(!fixture.exists(), "a fixture is never replaced");
    let shop = Shop::open(Duration::ZERO).await;
    let mut daemon = shop.project(None, 2, "").serve().await;
    daemon.post("hook", Shop::event(1, 1)).await;
    shop.wait_for(1, Step::Delivery).await;
    daemon
        .request_of(&daemon.post("careful", Shop::event(2, 2)).await)
        .await;
    shop.hold(3);
    daemon.post("hook", Shop::event(3, 3)).await;
    daemon.post("hook", Shop::event(4, 3)).await;
    shop.wait_for(3, Step::LastAsk).await;
    let is_settled =
        async || (daemon.json(&["status"]).await["pending_deliveries"] == 0).then_some(());
    crate::support::eventually("an empty outbox", is_settled).await;

    daemon.json(&["backup", "backup.json"]).await;
    daemon.kill().await;
    copy_files(&daemon.path("data/store"), &fixture.join("store"));
    fs::write(fixture.join("backup.json"), daemon.read("backup.json")).unwrap();
}
