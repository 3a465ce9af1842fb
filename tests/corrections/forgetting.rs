//! `forget --sender`

use serde_json::{Value, json};

use super::{BY_USER, Store, corrections, done, on, rig, teach};
use crate::harness::{assert_has, assert_has_all, text};
use crate::models::INBOX;
use crate::support::Project;

const ANN: &str = "ann@example.com";
const AGENT: &str = "examples = 3\ntools = ['remember', 'write_file']\nallow_untrusted = ['remember']\nask = ['pay']";

/// A backup holds everything that the store does, as text.
async fn all_stored(project: &Project) -> String {
    let _ = std::fs::remove_file(project.path("backup"));
    project.json(&["backup", "backup"]).await;
    let mut all = project.read("backup");
    for entry in walkdir::WalkDir::new(project.path("data/workspaces"))
        .into_iter()
        .flatten()
    {
        all += &std::fs::read_to_string(entry.path()).unwrap_or_default();
    }
    all.to_lowercase()
}

#[track_caller]
fn assert_lacks(all: &str, words: &[&str]) {
    let left = Vec::from_iter(
        all.lines()
            .filter(|line| words.iter().any(|it| line.contains(it))),
    );
    assert!(left.is_empty(), "{left:#?}");
}

async fn nothing_of_the_sender_is_left(store: Store) {
    let rig = rig().await;
    let trigger = format!(
        "{BY_USER}\nthread = '{{{{ event.payload.user }}}}'\nrate_limit = {{ per_sender = 50 }}"
    );
    let mut daemon = on(store, rig.project(&trigger, AGENT)).await.serve().await;
    done(&daemon, ANN, "remember my zebra").await;
    done(&daemon, ANN, "write of a zebra").await;
    teach(&daemon, ANN, "a sick zebra", "See a zebra vet.").await;
    let answered = done(&daemon, ANN, "a word").await;
    daemon.json(&["reply", &answered, "Dear zebra owner"]).await;
    let failed = daemon
        .post("hook", json!({ "user": ANN, "text": "crash zebra" }))
        .await;
    daemon.ended(&failed, "failed").await;
    let waiting = daemon
        .post("hook", json!({ "user": ANN, "text": "pay 5\nzebra" }))
        .await;
    daemon.request_of(&waiting).await;
    daemon
        .post("hook", json!({ "user": ANN, "text": "zebra in the queue" }))
        .await;
    let reader = done(&daemon, "joann@example.com", "a sick llama").await;
    assert_has(&rig.last().text, "zebra vet");
    done(&daemon, "joann@example.com", "remember the llama").await;
    teach(&daemon, "joann@example.com", "llama food", "Hay.").await;
    daemon.outbox_settled().await;

    let planned = daemon
        .json(&["forget", "--sender", "Ann@Example.com", "--dry-run"])
        .await;
    assert_eq!(planned["runs"], 7);
    assert_eq!(daemon.run(&waiting).await["status"], "waiting");

    let erased = daemon.json(&["forget", "--sender", ANN]).await;
    let counts = ["runs", "threads", "memories", "corrections", "kept_runs"].map(|it| &erased[it]);
    assert_eq!(json!(counts), json!([7, 1, 1, 2, []]));
    assert_has(&erased["not_erased"].to_string(), "backups");
    daemon.kill_and_restart().await;
    assert_lacks(&all_stored(&daemon).await, &["zebra", ":ann@"]);

    assert_eq!(daemon.api("approvals").await, json!([]));
    assert_eq!(daemon.api("status").await["runs"]["done"], 3);
    assert_eq!(daemon.api("memory").await[0]["text"], "remember the llama");
    assert_eq!(corrections(&daemon).await.len(), 1);
    assert_eq!(
        daemon.json(&["runs", "replay", &reader]).await["difference"],
        Value::Null
    );
    done(&daemon, "joann@example.com", "again").await;
    assert_has(&rig.last().text, "About a sick llama");
    done(&daemon, ANN, "hello").await;
    assert_eq!(rig.last().turn, 0);
}

#[tokio::test]
async fn nothing_of_a_forgotten_sender_is_left() {
    nothing_of_the_sender_is_left(Store::Folder).await;
}

#[tokio::test]
async fn nothing_of_a_forgotten_sender_is_left_on_postgresql() {
    nothing_of_the_sender_is_left(Store::Postgres).await;
}

#[tokio::test]
async fn a_shared_thread_loses_its_history_once_nobody_is_at_work_in_it() {
    let rig = rig().await;
    let daemon = rig
        .project(&format!("{BY_USER}\nthread = 'room'"), AGENT)
        .serve()
        .await;
    done(&daemon, "bob", "hello").await;
    done(&daemon, "ann", "my zebra").await;
    let reader = daemon
        .post("hook", json!({ "user": "bob", "text": "pay 5" }))
        .await;
    let request = daemon.request_of(&reader).await;
    let refused = daemon.cli(&["forget", "--sender", "ann"]).await;
    assert_has_all(&refused.stderr, &["nothing was erased", &reader]);

    daemon.json(&["deny", text(&request["id"])]).await;
    daemon.ended(&reader, "done").await;
    let erased = daemon.cli(&["forget", "--sender", "ann"]).await;
    assert_has_all(
        &erased.stdout,
        &["1 run(s)", "1 thread(s)", &reader, "cannot erase"],
    );
    daemon.run(&reader).await["journal"].as_array().unwrap();
    done(&daemon, "bob", "more").await;
    assert!(!rig.last().text.contains("zebra"));
    assert_lacks(&all_stored(&daemon).await, &["zebra"]);
}

#[tokio::test]
async fn mail_is_forgotten_with_its_files_and_without_a_daemon() {
    let rig = rig().await;
    let project = rig.project("", &format!("tools = ['read_file']\n{INBOX}"));
    let mail = format!(
        "From: Ann <{ANN}>\nTo: desk@example.com\nSubject: Hello\nContent-Type: multipart/mixed; boundary=b\n\n\
         --b\n\nSee the file.\n--b\nContent-Disposition: attachment; filename=pet.txt\n\nA zebra.\n--b--\n"
    );
    project.write("mail.eml", mail);
    project.json(&["run", "inbox", "--event", "mail.eml"]).await;
    assert_has(&all_stored(&project).await, "a zebra");
    let is_on_disk = || {
        let files = walkdir::WalkDir::new(project.path("data/store"))
            .into_iter()
            .flatten();
        let mut contents = files.flat_map(|file| std::fs::read(file.path()));
        contents.any(|bytes| bytes.windows(5).any(|it| it == b"zebra"))
    };
    assert!(is_on_disk());
    let erased = project
        .json(&["forget", "--sender", &format!("mail:{ANN}")])
        .await;
    assert_eq!(json!([erased["runs"], erased["files"]]), json!([1, 1]));
    assert_lacks(&all_stored(&project).await, &["zebra", ANN]);
    assert!(!is_on_disk());
    assert_has(
        &project.cli(&["forget", "--sender", ANN]).await.stdout,
        "No run",
    );
}

#[tokio::test]
async fn their_message_leaves_the_request_of_another_sender() {
    let rig = rig().await;
    let project = rig.project(
        &format!("{BY_USER}\nthread = 'room'"),
        "ask = ['pay']\napprovers = ['ops']",
    );
    let daemon = project.serve().await;
    let other = daemon
        .post("hook", json!({ "user": "bob", "text": "pay 5" }))
        .await;
    daemon.request_of(&other).await;
    daemon
        .post("hook", json!({ "user": ANN, "text": "my zebra" }))
        .await;
    daemon.outbox_settled().await;
    assert_has(&daemon.request_of(&other).await.to_string(), "my zebra");

    daemon.json(&["forget", "--sender", ANN]).await;
    assert_lacks(&all_stored(&daemon).await, &["zebra", ANN]);
    daemon
        .json(&["approve", text(&daemon.request_of(&other).await["id"])])
        .await;
    daemon.ended(&other, "done").await;
    assert_eq!(rig.paths(), ["/pay"]);
}
