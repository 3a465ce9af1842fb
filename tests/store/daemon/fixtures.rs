//! A small store that version 0.1.0 wrote, which every later release must open and resume.
//!
//! In it, job 1 has finished, job 2 waits for approval, job 3 was in its last model call when
//! the daemon was killed, and job 4 is queued behind job 3 in their thread.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::shop::{Shop, Step, database_for};
use crate::store::kit::{Kind, on_both};
use crate::support::{Project, eventually, repository};

on_both!(the_backup_is_restored_and_resumed);

fn fixture(name: &str) -> PathBuf {
    repository().join("tests/fixtures/0.1.0").join(name)
}

pub fn copy_files(from: &Path, to: &Path) {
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
    eventually("three results", async || {
        for request in daemon.api("approvals").await.as_array().unwrap() {
            daemon
                .json(&["approve", request["id"].as_str().unwrap()])
                .await;
        }
        (shop.delivered() == 3).then_some(())
    })
    .await;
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

async fn the_backup_is_restored_and_resumed(kind: Kind) {
    let shop = Shop::open(Duration::ZERO).await;
    let project = shop.project(database_for(kind).await.as_deref(), 2, "");
    let backup = fixture("backup.json");
    project
        .json(&["restore", "--paused=false", backup.to_str().unwrap()])
        .await;
    assert_resumes(&shop, project).await;
}

#[tokio::test]
async fn the_folder_is_opened_and_resumed() {
    let shop = Shop::open(Duration::ZERO).await;
    let project = shop.project(None, 2, "");
    copy_files(&fixture("store"), &project.path("data/store"));
    assert_resumes(&shop, project).await;
}
