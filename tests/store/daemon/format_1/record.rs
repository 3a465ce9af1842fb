//! How the fixture was made. The binary under test must be one that writes format 1.

use std::fs;

use serde_json::{Value, json};

use super::world::{Era, World, give, say};
use super::{copy_files, fixture, shown};
use crate::store::postgres::{dump, fresh_database};
use crate::support::{BINARY, Daemon, eventually, records};

/// With the daemon's clock in the past, every timer in the fixture is due when a test opens it.
const IN_THE_PAST: [(&str, &str); 3] = [
    ("LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1"),
    ("FAKETIME", "@2024-01-01 12:00:00"),
    ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
];

const MAIL: &str = "From: colleague@example.com\nTo: desk@example.com\nSubject: Expenses\n\
    Message-ID: <trip@example.com>\nMIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=part\n\n\
    --part\nContent-Type: text/plain\n\nDo attachment.\n\
    --part\nContent-Type: text/csv\nContent-Disposition: attachment; filename=trip.csv\n\n\
    item,euros\ntrain,64\n--part--\n";

#[tokio::test]
#[ignore = "writes the fixture; needs libfaketime"]
async fn record() {
    assert!(!fixture("").exists(), "a fixture is never replaced");
    let world = World::start(Era::Recording).await;
    let mut on_folder = fill(&world, None).await;
    let in_folder = shown(&on_folder).await;
    on_folder.json(&["backup", "backup.json"]).await;
    assert!(
        shown(&on_folder).await == in_folder,
        "a run moved; try again"
    );
    on_folder.kill().await;
    let backup = on_folder.read("backup.json");
    assert!(backup.starts_with("{\"nightdesk_backup\":1}"));

    let (world, url) = (World::start(Era::Recording).await, fresh_database().await);
    let mut on_database = fill(&world, Some(&url)).await;
    let in_database = shown(&on_database).await;
    on_database.kill().await;

    copy_files(&on_folder.path("data/store"), &fixture("store"));
    let lines = |values: Vec<Value>| String::from_iter(values.iter().map(|it| format!("{it}\n")));
    for (name, content) in [
        ("backup.json", backup),
        ("shown.jsonl", lines(in_folder)),
        ("postgres.sql", dump(&url).await),
        ("postgres-shown.jsonl", lines(in_database)),
    ] {
        fs::write(fixture(name), content).unwrap();
    }
}

async fn fill(world: &World, database: Option<&str>) -> Daemon {
    let project = world.project(database);
    let project = IN_THE_PAST
        .iter()
        .fold(project, |project, (name, value)| project.env(name, value));
    let mut daemon = project.serve().await;
    let began = daemon
        .ended(&give(&daemon, "learner", "lesson", "lessons").await, "done")
        .await;
    assert!(
        began["created"].as_str().unwrap().starts_with("2024"),
        "install libfaketime"
    );
    daemon
        .ended(&say(&daemon, 1, "Do greeting.").await, "done")
        .await;
    for (trigger, job) in [
        ("refused", "dead"),
        ("thrifty", "spender"),
        ("talker", "hand-off"),
        ("talker", "reminder"),
    ] {
        daemon
            .ended(&give(&daemon, trigger, job, job).await, "done")
            .await;
    }
    daemon.outbox_settled().await;

    let mut cut_short = Vec::new();
    for job in ["repeat", "again"] {
        cut_short.push(give(&daemon, "worker", job, job).await);
    }
    world.tools.wait_for(2).await;
    daemon.kill_and_restart().await;
    for id in cut_short {
        daemon.request_of(&id).await;
    }

    leave_calls_in_flight(&daemon, world).await;
    leave_waiting(&daemon).await;
    daemon.outbox_settled().await;
    let id = give(&daemon, "delayed", "pending", "pending").await;
    daemon
        .run_when(&id, |run| run["deliveries"][0]["attempts"] == 1)
        .await;
    daemon
}

async fn leave_calls_in_flight(daemon: &Daemon, world: &World) {
    for (trigger, job) in [
        ("worker", "thinking"),
        ("bookkeeper", "holder"),
        ("threadless", "slow-reminder"),
    ] {
        let id = give(daemon, trigger, job, job).await;
        daemon
            .run_when(&id, |run| records(run, "asking").len() == 2)
            .await;
    }
    for (trigger, job, asks) in [
        ("talker", "parent", 2),
        ("apprentice", "reviewed", 1),
        ("routine", "workflow", 1),
    ] {
        let id = give(daemon, trigger, job, job).await;
        let parent = daemon
            .run_when(&id, |run| run["children"][0].is_object())
            .await;
        let child = parent["children"][0]["id"].as_str().unwrap();
        daemon
            .run_when(child, |run| records(run, "asking").len() == asks)
            .await;
    }
    give(daemon, "worker", "in-flight", "in-flight").await;
    let is_called = || world.calls().contains(&"in-flight pay".to_owned());
    eventually("the call", async || is_called().then_some(())).await;
}

async fn leave_waiting(daemon: &Daemon) {
    let waits = async |id: &str, words: &str| {
        let says_so = |run: &Value| run["reason"].as_str().is_some_and(|it| it.contains(words));
        daemon
            .run_when(id, |run| run["status"] == "waiting" && says_so(run))
            .await;
    };
    daemon.json(&["pause", "agent", "sleeper"]).await;
    for (trigger, job, reason) in [
        ("worker", "approval", "approval"),
        ("talker", "question", "question"),
        ("drafts", "draft", "approval"),
        ("bookkeeper", "locked-out", "the lock"),
        ("sleeper", "paused", "is paused"),
        ("worker", "window", "the window"),
        ("thrifty", "budget", "is spent"),
        ("unlucky", "outage-1", "is unavailable"),
        ("unlucky", "outage-2", "is unavailable"),
        ("unlucky", "outage-3", "is paused"),
    ] {
        waits(&give(daemon, trigger, job, job).await, reason).await;
    }
    waits(
        &give(daemon, "talker", "handed-off", "hand-off").await,
        "is paused",
    )
    .await;
    waits(&say(daemon, 2, "Do chat-question.").await, "question").await;

    give(daemon, "bursts", "burst", "burst").await;
    let more = json!({ "text": "And hurry.", "thread": "burst" });
    waits(&daemon.post("bursts", more).await, "it starts at").await;

    let queued = give(daemon, "worker", "queued", "thinking").await;
    daemon.json(&["runs", "steer", &queued, "Be brief."]).await;

    daemon.write("trip.eml", MAIL);
    let mut firing = daemon.program(BINARY);
    let _firing = firing
        .args(["run", "inbox", "--event", "trip.eml"])
        .spawn()
        .unwrap();
    for (trigger, reason) in [("inbox", "the lock"), ("threadless", "the run that set it")] {
        eventually(reason, async || {
            let runs = daemon
                .api(&format!("runs?trigger={trigger}&status=waiting"))
                .await;
            runs.to_string().contains(reason).then_some(())
        })
        .await;
    }
}
