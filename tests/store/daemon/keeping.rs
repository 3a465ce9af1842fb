//! `backup`, `restore`, `migrate` and `verify`.

use std::path::Path;
use std::time::Duration;

use nightdesk_core::store::Op;
use nightdesk_store::Location;
use walkdir::WalkDir;

use super::shop::{Shop, Step, database_for};
use crate::service::alerts;
use crate::store::damage::large_and_damaged;
use crate::store::kit::{Kind, Kit, files_in, json, noise, on_both, write_files};
use crate::store::postgres::fresh_database;
use crate::support::{Daemon, Project};

on_both!(
    a_live_backup_restores_paused_and_goes_on_from_where_it_was,
    verify_reads_everything_with_or_without_a_daemon,
);

async fn assert_refused(project: &Project, arguments: &[&str], words: &str) {
    let finished = project.cli(arguments).await;
    assert!(
        finished.code == 1 && finished.stderr.contains(words),
        "{finished:#?}"
    );
}

async fn a_live_backup_restores_paused_and_goes_on_from_where_it_was(kind: Kind) {
    let shop = Shop::open(Duration::ZERO).await;
    let mut original = shop
        .project(database_for(kind).await.as_deref(), 2, "")
        .serve()
        .await;
    shop.hold(1);
    let id = original.post("hook", Shop::event(1, 1)).await;
    shop.wait_for(1, Step::LastAsk).await;
    assert_eq!(
        original.json(&["backup", "night.json"]).await["unfinished_runs"],
        1
    );
    let file = original.path("night.json");
    let file = file.to_str().unwrap();
    assert_refused(&original, &["restore", file], "stop it first").await;
    original.kill().await;
    assert_refused(&original, &["restore", file], "already has data").await;
    shop.let_go();

    let copy = shop.project(database_for(kind).await.as_deref(), 2, "");
    assert_refused(&copy, &["restore", "agent.toml"], "not a nightdesk backup").await;
    let restored = copy.cli(&["restore", "--paused", file]).await;
    assert!(
        restored.stdout.contains("can be done again"),
        "{restored:#?}"
    );
    let copy = copy.serve().await;
    let held = copy.run_when(&id, |run| run["status"] == "waiting").await;
    assert!(
        held["reason"].as_str().unwrap().contains("paused"),
        "{held:#}"
    );
    assert_eq!(shop.steps(1).len(), 5);

    copy.json(&["resume", "all"]).await;
    shop.wait_for(1, Step::Delivery).await;
    assert_eq!(
        shop.steps(1)[3..],
        [Step::Charge, Step::LastAsk, Step::LastAsk, Step::Delivery]
    );
}

#[tokio::test]
async fn an_approval_asked_on_sled_is_granted_after_migrate() {
    let (shop, url) = (Shop::open(Duration::ZERO).await, fresh_database().await);
    let mut daemon = shop.project(None, 2, "").serve().await;
    let post = |daemon: &Daemon| {
        let post = daemon.hook("careful").header("Idempotency-Key", "once");
        post.json(&Shop::event(1, 1)).send()
    };
    let stored: serde_json::Value = post(&daemon).await.unwrap().json().await.unwrap();
    let id = stored["runs"][0].as_str().unwrap();
    let request = daemon.request_of(id).await;
    let migrate = ["migrate", "--to", &url];
    assert_refused(&daemon, &migrate, "stop it first").await;
    daemon.stop().await;
    let migrated = daemon.cli(&migrate).await;
    assert!(
        migrated.stdout.contains(" items.\nCopied and verified"),
        "{migrated:#?}"
    );
    assert_refused(&daemon, &migrate, "already has data").await;
    assert_refused(
        &daemon,
        &["migrate", "--to", &fresh_database().await],
        "has moved",
    )
    .await;

    std::fs::remove_dir_all(daemon.path("data/store")).unwrap();
    daemon.write(
        "agent.toml",
        shop.project(Some(&url), 2, "").read("agent.toml"),
    );
    daemon.start().await;
    assert_eq!(
        post(&daemon).await.unwrap().status(),
        200,
        "the dedupe key moved too"
    );
    assert_eq!(shop.steps(1).last(), Some(&Step::SecondAsk));
    daemon
        .json(&["approve", request["id"].as_str().unwrap()])
        .await;
    shop.wait_for(1, Step::Delivery).await;
    assert_eq!(shop.steps(1).len(), 6, "no step was repeated");
}

#[tokio::test]
async fn a_store_that_is_missing_or_damaged_is_named_with_the_way_out() {
    let shop = Shop::open(Duration::ZERO).await;
    let project = shop.project(None, 2, "");
    assert_refused(&project, &["backup", "night.json"], "there is no store").await;
    assert_refused(&project, &["verify"], "there is no store").await;
    assert_refused(
        &project,
        &["migrate", "--to", &fresh_database().await],
        "there is no store",
    )
    .await;

    let mut daemon = project.serve().await;
    daemon
        .ended(&daemon.post("hook", Shop::event(1, 1)).await, "done")
        .await;
    daemon.stop().await;
    let garbage = "not a database\n".repeat(50_000);
    daemon.write("data/store/db", &garbage);
    for command in ["serve", "status", "verify"] {
        assert_refused(&daemon, &[command], "move the folder aside").await;
    }
}

async fn verify_reads_everything_with_or_without_a_daemon(kind: Kind) {
    let (shop, database) = (Shop::open(Duration::ZERO).await, database_for(kind).await);
    let mut daemon = shop.project(database.as_deref(), 2, "").serve().await;
    let id = daemon.post("hook", Shop::event(1, 1)).await;
    let run = daemon.ended(&id, "done").await;
    let verified = daemon.json(&["verify"]).await;
    assert_eq!(verified["faults"], 0);
    assert_eq!(
        verified["records"],
        run["journal"].as_array().unwrap().len()
    );
    daemon.stop().await;
    let said = daemon.cli(&["verify"]).await.stdout;
    assert!(said.contains("The store is whole (runs: 1 "), "{said}");

    let folder = Location::Folder(daemon.path("data/store"));
    let kit = Kit::at(|_| database.map_or(folder, Location::Database)).await;
    let (run, index, record) = (id.parse().unwrap(), 3, json("nonsense"));
    kit.apply([Op::Rewrite { run, index, record }]).await;
    kit.close().await;
    let found = daemon.cli(&["verify"]).await;
    assert_eq!(found.code, 1, "{found:#?}");
    assert!(found.stdout.contains(&format!("run {id} cannot be read")));
}

#[tokio::test]
async fn a_daemon_finds_damage_to_a_large_store_soon_after_its_start() {
    let (shop, kit) = (Shop::open(Duration::ZERO).await, large_and_damaged().await);
    let project = shop.project(None, 2, "");
    write_files(&files_in(&kit.folder()), &project.path("data/store"));
    let mut daemon = project.serve().await;
    assert!(alerts(&shop.receiver, 1).await[0].contains("is damaged"));
    let refused = daemon.hook("hook").json(&Shop::event(1, 1)).send().await;
    assert_eq!(refused.unwrap().status(), 503);
    daemon.stop().await;
    assert_refused(&daemon, &["serve"], "move the folder aside").await;
}

#[tokio::test]
async fn a_running_daemon_calls_its_store_whole_only_if_it_will_open_again() {
    let shop = Shop::open(Duration::ZERO).await;
    let mut daemon = shop.project(None, 2, "").serve().await;
    let id = daemon.post("hook", Shop::event(1, 1)).await;
    daemon.ended(&id, "done").await;
    let harms: [fn(&Path); 2] = [
        |data| std::fs::remove_file(data).unwrap(),
        |data| std::fs::write(data, noise(data.metadata().unwrap().len() as usize)).unwrap(),
    ];
    for harm in harms {
        let mut files = WalkDir::new(daemon.path("data/store"))
            .into_iter()
            .flatten();
        harm(files.find(|it| it.file_name() == "db").unwrap().path());
        assert_refused(&daemon, &["verify"], "nothing is lost, but check the disk").await;
        daemon.kill_and_restart().await;
        daemon.ended(&id, "done").await;
        assert_eq!(daemon.json(&["verify"]).await["is_mended"], false);
    }

    std::fs::remove_file(daemon.path("data/store/log")).unwrap();
    assert_refused(&daemon, &["verify"], "make a backup now").await;
    assert_eq!(daemon.json(&["backup", "saved"]).await["runs"], 1);
}

#[tokio::test]
async fn an_empty_store_does_not_replace_an_earlier_backup() {
    let shop = Shop::open(Duration::ZERO).await;
    let mut daemon = shop.project(None, 2, "").serve().await;
    daemon.post("hook", Shop::event(1, 1)).await;
    daemon.stop().await;
    daemon.json(&["backup", "saved"]).await;
    let saved = daemon.read("saved");
    std::fs::remove_dir_all(daemon.path("data/store")).unwrap();
    daemon.json(&["runs", "list"]).await;
    assert_refused(&daemon, &["backup", "saved"], "the store is empty").await;
    assert_eq!(daemon.read("saved"), saved);
}

#[tokio::test]
async fn a_backup_alerts_to_damaged_files_and_removes_the_draft_of_one_that_was_killed() {
    let shop = Shop::open(Duration::ZERO).await;
    let mut daemon = shop.project(None, 2, "").serve().await;
    let id = daemon.post("hook", Shop::event(1, 1)).await;
    daemon.ended(&id, "done").await;
    let drafts = [".nightdesk-backup-killed", ".nightdesk-backup-under-way"];
    drafts.iter().for_each(|name| daemon.write(name, "{"));
    let under_way = std::fs::File::open(daemon.path(drafts[1])).unwrap();
    under_way.lock().unwrap();
    std::fs::remove_file(daemon.path("data/store/db")).unwrap();

    assert_eq!(daemon.json(&["backup", "saved"]).await["runs"], 1);
    assert!(alerts(&shop.receiver, 1).await[0].contains("check the disk"));
    assert_eq!(drafts.map(|name| daemon.path(name).exists()), [false, true]);
    daemon.kill_and_restart().await;
    daemon.ended(&id, "done").await;
}
