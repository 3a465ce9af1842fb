//! What the daemon asks of the disk, and what it does when the disk says no.

use std::collections::HashSet;
use std::fs;
use std::time::Duration;

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

use super::shop::{Shop, Step};
use crate::support::{Daemon, eventually};

/// With `-D` the daemon stays the test's own child.
const STRACE: [&str; 7] = ["strace", "-D", "-f", "-qq", "--seccomp-bpf", "-o", "trace"];

/// Whether a sync of the store began after `marker` was written to it, and ended before the 202.
fn is_synced_before_answer(trace: &str, marker: &str) -> bool {
    let (mut writing, mut syncing) = (HashSet::new(), HashSet::new());
    let (mut is_written, mut is_synced) = (false, false);
    for line in trace.lines() {
        let (thread, call) = line.split_once(' ').unwrap();
        let begins =
            |name: &str| call.trim_start().starts_with(name) && call.contains("/store/log>");
        if call.contains("HTTP/1.1 202") {
            return is_synced;
        } else if begins("pwrite64(") && call.contains(marker) {
            writing.insert(thread);
        } else if begins("fdatasync(") && is_written {
            syncing.insert(thread);
        }
        if !call.ends_with("<unfinished ...>") {
            is_written |= writing.remove(thread);
            is_synced |= syncing.remove(thread) && call.contains("= 0");
        }
    }
    panic!("the trace has no 202");
}

#[tokio::test]
async fn the_sync_comes_before_the_202() {
    let shop = Shop::open(Duration::ZERO).await;
    // A slow sync cannot come first by chance.
    let options = "-y -s 100000 -e trace=pwrite64,fdatasync,write,writev,sendto \
        -e inject=fdatasync:delay_enter=300ms";
    let wrapper = Vec::from_iter(STRACE.into_iter().chain(options.split_whitespace()));
    let daemon = shop.project(None, 1, "").serve_under(&wrapper).await;
    daemon.post("hook", Shop::event(4711, 1)).await;
    let trace = eventually("the trace", async || {
        Some(daemon.read("trace")).filter(|trace| trace.contains("HTTP/1.1 202"))
    })
    .await;

    assert!(is_synced_before_answer(&trace, "job-4711"));
    let without_syncs = trace
        .split_inclusive('\n')
        .filter(|line| !line.contains("fdatasync"));
    assert!(!is_synced_before_answer(
        &String::from_iter(without_syncs),
        "job-4711"
    ));
}

async fn status_of(daemon: &Daemon, job: u64) -> u16 {
    let post = daemon.hook("hook").json(&Shop::event(job, job));
    post.send().await.unwrap().status().as_u16()
}

async fn alert_saying(shop: &Shop, words: &str) {
    eventually(words, async || {
        let mut alerts = shop.receiver.of_kind("alert").into_iter();
        alerts.find(|alert| alert["text"].as_str().unwrap().contains(words))
    })
    .await;
}

#[tokio::test]
async fn a_full_disk_gives_503_and_one_alert_until_there_is_space() {
    let shop = Shop::open(Duration::ZERO).await;
    let project = shop.project(None, 2, "");
    let daemon = project.serve_with_small_disk("data/store", 16).await;
    shop.hold(1);
    assert_eq!(status_of(&daemon, 1).await, 202);
    shop.wait_for(1, Step::LastAsk).await;

    let filler = format!("/proc/{}/cwd/data/store/filler", daemon.pid());
    let full = fs::write(&filler, vec![1; 16 << 20]).unwrap_err();
    assert_eq!(full.kind(), std::io::ErrorKind::StorageFull);
    shop.let_go();
    for _ in 0..3 {
        assert_eq!(status_of(&daemon, 2).await, 503);
    }
    alert_saying(&shop, "is full").await;
    let health = daemon.http.get(format!("{}/healthz", daemon.url)).send();
    assert_eq!(health.await.unwrap().status(), 503);
    assert_eq!(
        daemon
            .json(&["runs", "list"])
            .await
            .as_array()
            .unwrap()
            .len(),
        1
    );

    fs::remove_file(filler).unwrap();
    assert_eq!(status_of(&daemon, 3).await, 202);
    shop.wait_for_deliveries(2).await;
    assert_eq!(
        shop.steps(1).len(),
        6,
        "the reply that came meanwhile was kept"
    );
    assert_eq!(shop.steps(2), []);
    let alerts = shop.receiver.of_kind("alert");
    assert_eq!(
        alerts
            .iter()
            .filter(|alert| alert.to_string().contains("is full"))
            .count(),
        1
    );
}

/// From its 25th call in some thread on, `call` fails with `error`.
async fn nothing_is_lost_when(call: &str, error: &str) {
    let shop = Shop::open(Duration::ZERO).await;
    let (trace, inject) = (
        format!("trace={call}"),
        format!("inject={call}:error={error}:when=25+"),
    );
    let wrapper = [&STRACE[..], &["-e", &trace, "-e", &inject]].concat();
    let mut daemon = shop.project(None, 1, "").serve_under(&wrapper).await;
    let mut accepted = 0;
    while status_of(&daemon, accepted).await == 202 {
        accepted += 1;
        assert!(accepted < 1000, "a failed {call} should be noticed");
    }
    assert!(accepted > 0);
    assert_eq!(status_of(&daemon, 9999).await, 503);
    alert_saying(&shop, "restart nightdesk").await;

    daemon.kill_and_restart().await;
    for job in 0..accepted {
        shop.wait_for(job, Step::Delivery).await;
    }
}

#[tokio::test]
async fn a_failed_sync_gives_503_and_asks_for_a_restart() {
    nothing_is_lost_when("fdatasync", "EIO").await;
}

#[tokio::test]
async fn a_failed_write_gives_503_and_asks_for_a_restart() {
    nothing_is_lost_when("pwrite64", "EDQUOT").await;
}

#[tokio::test]
async fn a_commit_needs_no_free_file_descriptor() {
    let shop = Shop::open(Duration::ZERO).await;
    let daemon = shop.project(None, 1, "").serve().await;
    daemon
        .ended(&daemon.post("hook", Shop::event(1, 1)).await, "done")
        .await;
    let pid = Pid::from_raw(daemon.pid().try_into().unwrap()).unwrap();
    let none_left = Rlimit {
        current: Some(3),
        ..getrlimit(Resource::Nofile)
    };
    let before = prlimit(Some(pid), Resource::Nofile, none_left).unwrap();
    // This goes over the connection of the first post.
    daemon.post("hook", Shop::event(2, 2)).await;
    prlimit(Some(pid), Resource::Nofile, before).unwrap();
    shop.wait_for(2, Step::Delivery).await;
}

#[tokio::test]
async fn a_limit_on_the_size_of_files_is_a_write_error() {
    let shop = Shop::open(Duration::ZERO).await;
    let mut daemon = shop.project(None, 1, "").serve().await;
    assert_eq!(status_of(&daemon, 1).await, 202);
    daemon.fail_writes().await;
    alert_saying(&shop, "File too large").await;
    daemon.kill_and_restart().await;
    shop.wait_for(1, Step::Delivery).await;
}
