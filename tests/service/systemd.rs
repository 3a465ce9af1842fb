//! The daemon's side of the unit file.

use std::collections::BTreeSet;
use std::os::unix::fs::{MetadataExt, chown};
use std::process::Command;
use std::time::Duration;

use rustix::process::geteuid;
use serde_json::json;
use tokio::net::UnixDatagram;
use tokio::time::timeout;

use super::{alerts, plain};
use crate::mail::letter::{ANN, Letter};
use crate::mail::office::Office;
use crate::support::model::{Answer, FakeModel};
use crate::support::{eventually, repository};

#[tokio::test]
async fn systemd_hears_of_the_start_the_watchdog_a_reload_and_the_stop() {
    let (project, ..) = plain("", "").await;
    let path = project.path("notify");
    let socket = UnixDatagram::bind(&path).unwrap();
    let project =
        (project.env("NOTIFY_SOCKET", path.to_str().unwrap())).env("WATCHDOG_USEC", "400000");
    let hear = async |wanted: &str| {
        let mut buffer = [0; 256];
        let next = async || {
            while let Ok(length) = socket.try_recv(&mut buffer) {
                if buffer[..length].starts_with(wanted.as_bytes()) {
                    return Some(());
                }
            }
            None
        };
        eventually(wanted, next).await;
    };
    let mut daemon = project
        .serve_under(&["sh", "-c", "WATCHDOG_PID=$$ exec \"$@\"", "sh"])
        .await;
    for state in ["READY=1", "WATCHDOG=1", "WATCHDOG=1"] {
        hear(state).await;
    }
    daemon.signal(rustix::process::Signal::HUP);
    hear("RELOADING=1").await;
    hear("READY=1").await;
    let (status, ()) = tokio::join!(daemon.stop(), hear("STOPPING=1"));
    assert!(status.success());
}

#[tokio::test]
async fn the_watchdog_goes_hungry_while_the_store_fails() {
    let (project, _model, receiver) = plain("", "").await;
    let path = project.path("notify");
    let socket = UnixDatagram::bind(&path).unwrap();
    let project =
        (project.env("NOTIFY_SOCKET", path.to_str().unwrap())).env("WATCHDOG_USEC", "200000");
    let fed = async || {
        let mut buffer = [0; 256];
        while socket.recv(&mut buffer).await.is_ok() && !buffer.starts_with(b"WATCHDOG=1") {}
    };
    let daemon = project
        .serve_under(&["sh", "-c", "WATCHDOG_PID=$$ exec \"$@\"", "sh"])
        .await;
    fed().await;
    // The socket holds few messages, and the daemon would wait for room.
    let keep_hearing = async {
        loop {
            fed().await;
        }
    };
    tokio::select! {
        _ = async { tokio::join!(daemon.fail_writes(), alerts(&receiver, 1)) } => {}
        () = keep_hearing => {}
    }
    // systemd would restart it after a tenth of this silence.
    let is_hungry = async || timeout(Duration::from_secs(2), fed()).await.err();
    eventually("the watchdog to go unfed", is_hungry).await;
    let health = daemon.http.get(format!("{}/healthz", daemon.url)).send();
    assert_eq!(health.await.unwrap().status(), 503, "it is still running");
}

/// The calls in a group of systemd's, or the one call that is named.
fn expand(name: &str) -> BTreeSet<String> {
    if !name.starts_with('@') {
        return [name.to_owned()].into();
    }
    let listing = Command::new("systemd-analyze")
        .args(["syscall-filter", name])
        .output();
    let listing = String::from_utf8(listing.unwrap().stdout).unwrap();
    let members = listing.lines().skip(1).map(str::trim);
    (members
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .flat_map(expand))
    .collect()
}

fn allowed_calls() -> BTreeSet<String> {
    let unit = std::fs::read_to_string(repository().join("deploy/nightdesk.service")).unwrap();
    let mut allowed = BTreeSet::new();
    for filter in unit
        .lines()
        .filter_map(|line| line.strip_prefix("SystemCallFilter="))
    {
        let calls = filter
            .trim_start_matches('~')
            .split(' ')
            .flat_map(expand)
            .collect();
        allowed = if filter.starts_with('~') {
            &allowed - &calls
        } else {
            &allowed | &calls
        };
    }
    allowed
}

#[tokio::test]
async fn the_unit_allows_every_system_call_of_a_mail_that_uses_the_shell() {
    let office = Office::start().await;
    let model = FakeModel::script(vec![
        Answer::call("shell", json!({"command": "expr 6 \\* 7"})),
        Answer::text("Done."),
    ])
    .await;
    let project = office.project(&model, "backlog = true", "tools = ['shell']");
    office.dovecot.deliver(&Letter::from(ANN, "Count")).await;
    let mut daemon = project
        .serve_under(&["strace", "-D", "-f", "-qq", "-o", "trace"])
        .await;
    office.mailpit.wait_for(1).await;
    daemon.stop().await;
    assert!(model.requests()[1].last.contains("42"));

    let trace = daemon.read("trace");
    let calls = trace
        .lines()
        .filter_map(|line| Some(line.split_whitespace().nth(1)?.split_once('(')?.0));
    let used: BTreeSet<String> = calls
        .filter(|call| !call.contains('?'))
        .map(str::to_owned)
        .collect();
    assert!(used.contains("landlock_restrict_self"));
    assert_eq!(&used - &allowed_calls(), BTreeSet::new());
}

#[tokio::test]
#[ignore = "needs root"]
async fn a_command_run_by_root_leaves_the_store_to_its_owner() {
    const NOBODY: u32 = 65534;
    assert!(geteuid().is_root(), "run this test as root");
    let (project, _model, _receiver) = plain("", "").await;
    std::fs::create_dir(project.path("data")).unwrap();
    for folder in ["", "data"] {
        chown(project.path(folder), Some(NOBODY), Some(NOBODY)).unwrap();
    }
    // Only root can read the backup.
    let (other, ..) = plain("", "").await;
    other.json(&["status"]).await;
    other.json(&["backup", "night.json"]).await;
    let backup = other.path("night.json");
    project.json(&["restore", backup.to_str().unwrap()]).await;
    project.json(&["pause", "hook"]).await;
    // Nor can anyone else write to this folder.
    let copy = other.path("copy.json");
    project.json(&["backup", copy.to_str().unwrap()]).await;
    assert_eq!(copy.metadata().unwrap().uid(), 0);
    let entries = walkdir::WalkDir::new(project.path("data")).into_iter();
    let owners: Vec<_> = entries
        .map(|entry| entry.unwrap().metadata().unwrap().uid())
        .collect();
    assert!(
        owners.len() > 2 && owners.iter().all(|owner| *owner == NOBODY),
        "{owners:?}"
    );
}
