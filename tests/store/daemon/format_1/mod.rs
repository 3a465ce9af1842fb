//! A store in format 1 with runs in every state of waiting, which every later release must open
//! whole and finish. It comes as a folder after a kill, as a backup and as a PostgreSQL dump.

mod record;
mod world;

use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use self::world::{AGENTS_MEMORY, Era, SENDERS_MEMORY, World, give, job_of, say};
use super::fixtures::copy_files;
use super::shop::database_for;
use crate::store::kit::{Kind, on_both};
use crate::store::postgres::{connect, fresh_database};
use crate::support::{Daemon, Project, eventually, repository};

on_both!(the_backup_is_restored_whole_and_its_runs_finish);

/// The calls that had not been made. `in-flight pay` had, and a person lets the two with an unknown
/// outcome, `again pay` and `repeat wire`, be repeated.
const CALLS_LEFT: &str = "again pay, approval refund, budget pay, burst pay, handed-off pay, \
    locked-out pay, outage-1 pay, outage-2 pay, outage-3 pay, paused pay, queued pay, repeat wire, \
    soon pay, tomorrow pay, window restart, workflow pay";

/// The jobs whose results had not been received.
const RESULTS_LEFT: &str = "again approval attachment budget burst dead draft handed-off holder \
    in-flight locked-out outage-1 outage-2 outage-3 parent paused pending question queued repeat \
    reviewed slow-reminder soon thinking tomorrow window";

fn fixture(name: &str) -> PathBuf {
    repository().join("tests/fixtures/format-1").join(name)
}

/// What the commands show of the store: requests, memories, deliveries, and each run with its journal.
async fn shown(project: &Project) -> Vec<Value> {
    let mut all = Vec::new();
    for what in ["approvals", "memory", "outbox"] {
        all.push(project.json(&[what, "list"]).await);
    }
    let runs = project.json(&["runs", "list", "--limit", "1000"]).await;
    for run in runs.as_array().unwrap() {
        all.push(
            project
                .json(&["runs", "show", run["id"].as_str().unwrap()])
                .await,
        );
    }
    all
}

/// A later release may add fields, and queues a run that was running.
fn assert_kept(recorded: &Value, today: &Value, path: &str) {
    match (recorded, today) {
        (Value::Object(fields), _) => {
            for (name, value) in fields {
                assert_kept(value, &today[name], &format!("{path}.{name}"));
            }
        }
        (Value::Array(before), Value::Array(now)) => {
            assert_eq!(before.len(), now.len(), "the length of {path}");
            for (index, (before, now)) in before.iter().zip(now).enumerate() {
                assert_kept(before, now, &format!("{path}[{index}]"));
            }
        }
        _ if recorded == "running" && today == "queued" => {}
        _ => assert_eq!(recorded, today, "{path}"),
    }
}

async fn assert_whole(project: &Project, record: &str) {
    let lines = fs::read_to_string(fixture(record)).unwrap();
    let recorded = lines
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    assert_kept(&recorded.collect(), &shown(project).await.into(), record);
}

/// Does what the runs wait for, until all have ended and their results are sent.
async fn attend(daemon: &Daemon) {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    for pause in daemon.api("status").await["paused"].as_array().unwrap() {
        match pause["name"].as_str() {
            Some(name) => daemon.json(&["resume", &text(&pause["kind"]), name]).await,
            None => daemon.json(&["resume", "all"]).await,
        };
    }
    daemon.json(&["outbox", "retry"]).await;
    say(daemon, 3, "Green.").await;
    eventually("every run to end", async || {
        let backlog = daemon.api("status").await["backlog"].clone();
        for request in daemon.api("approvals").await.as_array().unwrap() {
            match (text(&request["id"]), request["kind"] == "question") {
                (id, true) => daemon.json(&["answer", &id, "Blue."]).await,
                (id, false) => daemon.json(&["approve", &id]).await,
            };
        }
        (backlog == 0).then_some(())
    })
    .await;
    daemon.outbox_settled().await;
}

async fn assert_finishes(world: &World, project: Project) {
    let daemon = project.serve().await;
    attend(&daemon).await;
    for run in daemon.api("runs?limit=1000").await.as_array().unwrap() {
        assert_eq!(run["status"], "done", "{run:#}");
        daemon
            .json(&["runs", "replay", run["id"].as_str().unwrap()])
            .await;
    }
    assert_eq!(world.calls().join(", "), CALLS_LEFT);
    assert_eq!(world.model.refusals(), [""; 0]);

    let results = world.receiver.of_kind("result");
    let mut results = Vec::from_iter(results.iter().map(|it| it["text"].as_str().unwrap()));
    let finished = RESULTS_LEFT
        .split(' ')
        .map(|job| format!("Finished {job}."));
    let mut expected = Vec::from_iter(finished.chain(["It worked.".to_owned()]));
    results.sort_unstable();
    expected.sort_unstable();
    assert_eq!(results, expected, "the last is the workflow's");
    let chat = world.chat.received();
    assert_eq!(
        Vec::from_iter(chat.iter().map(|it| it.json()["text"].clone())),
        ["Finished chat-question."]
    );

    let assert_sent = |job: &str, texts: &[&str]| {
        let requests = world.model.requests();
        let last = requests.iter().rfind(|seen| job_of(seen).0 == job).unwrap();
        for text in texts {
            assert!(
                last.text.contains(text),
                "{job} lacks {text:?}:\n{}",
                last.text
            );
        }
    };
    assert_sent("attachment", &["train,64"]);
    assert_sent("burst", &["And hurry."]);
    assert_sent("queued", &["Finished thinking.", "Be brief."]);
    assert_sent("question", &["Blue."]);
    assert_sent("chat-question", &["Green."]);
    assert_sent("parent", &["Finished child."]);
    assert_sent("handed-off", &["Finished hand-off."]);
    assert_sent("tomorrow", &["Finished reminder."]);
    assert_sent("soon", &["Finished slow-reminder."]);

    let recalled = || world.model.requests().pop().unwrap().last;
    daemon
        .ended(&give(&daemon, "learner", "recall", "lessons").await, "done")
        .await;
    assert_sent("recall", &["Finished lesson."]);
    assert!(recalled().contains(AGENTS_MEMORY), "{}", recalled());
    daemon
        .ended(&say(&daemon, 4, "Do recall.").await, "done")
        .await;
    assert_sent("recall", &["Finished greeting."]);
    assert!(recalled().contains(SENDERS_MEMORY), "{}", recalled());
}

async fn loaded_dump() -> String {
    let (url, dump) = (
        fresh_database().await,
        fs::read_to_string(fixture("postgres.sql")).unwrap(),
    );
    connect(&url)
        .await
        .unwrap()
        .batch_execute(&dump)
        .await
        .unwrap();
    url
}

#[tokio::test]
async fn the_folder_opens_whole_and_its_runs_finish() {
    let world = World::start(Era::Today).await;
    // The first command to open a folder recovers it, and the daemon must be able to do that too.
    let [read, served] = [world.project(None), world.project(None)];
    for project in [&read, &served] {
        copy_files(&fixture("store"), &project.path("data/store"));
    }
    assert_whole(&read, "shown.jsonl").await;
    assert_finishes(&world, served).await;
}

async fn the_backup_is_restored_whole_and_its_runs_finish(kind: Kind) {
    let world = World::start(Era::Today).await;
    let project = world.project(database_for(kind).await.as_deref());
    project
        .json(&["restore", fixture("backup.json").to_str().unwrap()])
        .await;
    assert_whole(&project, "shown.jsonl").await;
    assert_finishes(&world, project).await;
}

#[tokio::test]
async fn the_database_opens_whole_and_its_runs_finish() {
    let world = World::start(Era::Today).await;
    let project = world.project(Some(&loaded_dump().await));
    assert_whole(&project, "postgres-shown.jsonl").await;
    assert_finishes(&world, project).await;
}

#[tokio::test]
async fn an_opened_folder_and_its_backup_have_the_new_format() {
    let project = World::start(Era::Today).await.project(None);
    copy_files(&fixture("store"), &project.path("data/store"));
    project.json(&["backup", "backup.json"]).await;
    let label: Value = serde_json::from_str(&project.read("data/store/nightdesk.json")).unwrap();
    assert_eq!(label["format"], 2);
    assert!(
        project
            .read("backup.json")
            .starts_with("{\"nightdesk_backup\":2}")
    );
}

#[tokio::test]
async fn a_database_gets_the_new_format_only_once_the_older_nodes_have_stopped() {
    let url = loaded_dump().await;
    let project = World::start(Era::Today).await.project(Some(&url));
    let older_node = connect(&url).await.unwrap();
    let name_session =
        "SELECT set_config('application_name', 'nightdesk ' || id, false) FROM nightdesk.nodes";
    older_node.batch_execute(name_session).await.unwrap();
    let format = async || {
        let row = older_node
            .query_one("SELECT version FROM nightdesk.format", &[])
            .await;
        row.unwrap().get::<_, i32>(0)
    };
    let refused = project.cli(&["status"]).await;
    assert!(
        refused.code == 1 && refused.stderr.contains("stop them all"),
        "{refused:#?}"
    );
    assert_eq!(format().await, 1);

    older_node
        .batch_execute("RESET application_name")
        .await
        .unwrap();
    project.json(&["status"]).await;
    assert_eq!(format().await, 2);
}

/// Each process is killed a little later than the one before, until one gets through.
#[tokio::test]
async fn kills_during_the_upgrade_lose_nothing() {
    let world = World::start(Era::Today).await;
    let project = world.project(None);
    copy_files(&fixture("store"), &project.path("data/store"));
    let mut kills = 0;
    loop {
        let mut command = project.program(crate::support::BINARY);
        let mut process = command
            .arg("status")
            .stdout(std::process::Stdio::null())
            .spawn()
            .unwrap();
        let patience = std::time::Duration::from_millis(10 + 15 * kills);
        match tokio::time::timeout(patience, process.wait()).await {
            Ok(status) => break assert!(status.unwrap().success()),
            Err(_) => process.kill().await.unwrap(),
        }
        kills += 1;
    }
    assert!(kills > 0);
    assert_whole(&project, "shown.jsonl").await;
    assert_finishes(&world, project).await;
}
