//! `backup`, `restore` and `migrate`.

use std::time::Duration;

use super::shop::{Shop, Step, database_for};
use crate::store::kit::{Kind, on_both};
use crate::store::postgres::fresh_database;
use crate::support::{Daemon, Project};

on_both!(a_live_backup_restores_paused_and_goes_on_from_where_it_was);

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
    for command in ["serve", "status"] {
        assert_refused(&daemon, &[command], "move the folder aside").await;
    }
    assert!(daemon.read("data/store/db") == garbage);
}
