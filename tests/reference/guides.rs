//! The tutorial, and the how-tos that go on from it, followed as they are written.

use serde_json::json;

use super::reader::Reader;
use crate::store::postgres::{connect, fresh_database};
use crate::support::model::{Answer, FakeModel, Protocol, Seen};

const REFUND: &str = "Order 1042 is refunded.\n";

/// Says what the local model said when the tutorial's output was taken.
fn support(seen: &Seen) -> Answer {
    match (seen.results.first(), seen.tools.contains(&"refund".into())) {
        (Some(result), _) => Answer::text(format!("The function returned: {result}")),
        (None, true) => Answer::call("refund", json!({ "order": 1042 })),
        (None, false) => Answer::text("Nobody needs to act."),
    }
}

async fn after_the_tutorial() -> Reader {
    let mut reader = Reader::new(FakeModel::start(Protocol::Chat, support).await);
    reader.follow("docs/tutorial.md").await;
    reader
}

async fn after(how_to: &str) -> Reader {
    let mut reader = after_the_tutorial().await;
    reader.follow(&format!("docs/how-to/{how_to}.md")).await;
    reader
}

/// Newest first.
async fn statuses(reader: &Reader) -> Vec<String> {
    let runs = reader.folder().json(&["runs", "list"]).await;
    let runs = runs.as_array().unwrap().iter();
    runs.map(|run| run["status"].as_str().unwrap().to_owned())
        .collect()
}

#[tokio::test]
async fn the_tutorial_pays_one_refund_after_an_approval_and_a_restart() {
    let reader = after_the_tutorial().await;
    assert_eq!(reader.folder().read("refunds.txt"), REFUND);
    assert_eq!(statuses(&reader).await, ["done"]);
    let starts = reader.daemon().log().matches("nightdesk is ready").count();
    assert_eq!(starts, 2);
}

#[tokio::test]
async fn the_how_to_for_a_failed_run_takes_it_up_again() {
    let reader = after("a-run-failed").await;
    assert_eq!(statuses(&reader).await, ["waiting", "done"]);
}

#[tokio::test]
async fn the_how_to_for_a_high_bill_sets_caps_that_the_daemon_shows() {
    let reader = after("lower-the-bill").await;
    let status = reader.folder().cli(&["status"]).await.stdout;
    assert!(status.contains(" of $5.00"), "{status}");
    assert!(!status.contains("Paused"), "{status}");
}

#[tokio::test]
async fn the_how_to_for_a_secret_leaves_only_the_new_one_in_force() {
    let mut reader = after_the_tutorial().await;
    let old = reader.folder().read("secrets/hook-token");
    reader.follow("docs/how-to/rotate-a-secret.md").await;
    let new = reader.folder().read("secrets/hook-token");
    for (token, status) in [(old, 401), (new, 202)] {
        let request = reader.daemon().hook("tickets").bearer_auth(token.trim());
        let answer = request.json(&json!({ "text": "Hello" })).send().await;
        assert_eq!(answer.unwrap().status(), status);
    }
}

#[tokio::test]
async fn the_how_to_for_an_upgrade_keeps_the_runs_and_leaves_a_backup() {
    let reader = after("upgrade").await;
    assert_eq!(statuses(&reader).await, ["done"]);
    let backup = reader.folder().read("before-upgrade.backup");
    assert!(backup.contains("My kettle arrived broken"));
}

#[tokio::test]
async fn the_how_to_for_a_restore_brings_the_runs_back_and_releases_them() {
    let reader = after("restore").await;
    assert_eq!(statuses(&reader).await, ["done"]);
    assert_eq!(reader.folder().read("refunds.txt"), REFUND);
    let status = reader.folder().cli(&["status"]).await.stdout;
    assert!(!status.contains("Paused"), "{status}");
}

#[tokio::test]
async fn the_how_to_for_postgresql_moves_the_runs_there() {
    let (mut reader, url) = (after_the_tutorial().await, fresh_database().await);
    reader.stand_in("postgres://desk:PASSWORD@db.example.com/desk", &url);
    reader.follow("docs/how-to/postgresql.md").await;
    assert_eq!(statuses(&reader).await, ["done"]);
    let database = connect(&url).await.unwrap();
    let runs = database.query("SELECT 1 FROM nightdesk.runs", &[]).await;
    assert_eq!(runs.unwrap().len(), 1);
}
