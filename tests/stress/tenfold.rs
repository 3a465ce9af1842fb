//! What ten times the work costs.

use std::fs;
use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use serde_json::json;

use super::peers::{Peers, send};
use crate::support::Daemon;

/// "About ten", with room for the noise of a single measurement.
const MOST: f64 = 13.0;

struct Cost {
    cpu: Duration,
    peak_kb: u64,
}

/// Since the daemon's start.
fn cost(daemon: &Daemon) -> Cost {
    let threads = fs::read_dir(format!("/proc/{}/task", daemon.pid())).unwrap();
    let nanos = threads.flatten().filter_map(|thread| {
        let times = fs::read_to_string(thread.path().join("schedstat")).ok()?;
        times.split(' ').next()?.parse::<u64>().ok()
    });
    Cost {
        cpu: Duration::from_nanos(nanos.sum()),
        peak_kb: daemon.status_kb("VmHWM"),
    }
}

async fn cost_of(daemon: &Daemon, work: impl Future<Output = ()>) -> Cost {
    let before = cost(daemon).cpu;
    work.await;
    let after = cost(daemon);
    Cost {
        cpu: after.cpu - before,
        ..after
    }
}

/// The daemon is started on a backlog, and works it off.
async fn backlog(events: usize) -> Cost {
    let (peers, mut daemon) = Peers::around("").await;
    daemon.cli(&["pause", "all"]).await;
    send(&daemon, events, "Go.").await;
    assert!(peers.results.lock().unwrap().is_empty());
    daemon.stop().await;
    daemon.start().await;
    daemon.cli(&["resume", "all"]).await;
    peers.wait_for_results(events).await;
    cost(&daemon)
}

/// The daemon is started on finished runs, and makes a thousand more.
async fn stored_runs(stored: usize) -> Cost {
    let (peers, mut daemon) = Peers::around("").await;
    for done in (1_000..=stored + 1_000).step_by(1_000) {
        if done > stored {
            daemon.stop().await;
            daemon.start().await;
        }
        send(&daemon, 1_000, "Go.").await;
        peers.wait_for_results(done).await;
    }
    cost(&daemon)
}

async fn steps(steps: usize) -> Cost {
    let (peers, daemon) = Peers::around("").await;
    let runs = async {
        for done in 1..=10 {
            peers.calls_to_make.store(steps - 1, SeqCst);
            daemon.task("Go.").await;
            peers.wait_for_results(done).await;
        }
    };
    cost_of(&daemon, runs).await
}

async fn body_bytes(bytes: usize) -> Cost {
    let (peers, daemon) = Peers::around("").await;
    let text = "word ".repeat(bytes / 5);
    let runs = async {
        for done in 1..=5 {
            daemon.task(&text).await;
            peers.wait_for_results(done).await;
        }
    };
    cost_of(&daemon, runs).await
}

/// A hundred events in a thread that has had so many.
async fn thread(earlier: usize) -> Cost {
    let (peers, daemon) = Peers::around("").await;
    let events = async |numbers: Range<usize>| {
        for _ in numbers.clone() {
            daemon.post("thread", json!({ "text": "Go." })).await;
        }
        peers.wait_for_results(numbers.end).await;
    };
    events(0..earlier).await;
    cost_of(&daemon, events(earlier..earlier + 100)).await
}

async fn compare(what: &str, small: usize, measure: impl AsyncFn(usize) -> Cost) -> f64 {
    let (one, ten) = (measure(small).await, measure(small * 10).await);
    let cpu = ten.cpu.div_duration_f64(one.cpu);
    let memory = ten.peak_kb as f64 / one.peak_kb as f64;
    println!(
        "{what}, {small} then ten times: CPU {:.2?} to {:.2?} ({cpu:.1}), peak {} to {} MB ({memory:.1})",
        one.cpu,
        ten.cpu,
        one.peak_kb / 1000,
        ten.peak_kb / 1000,
    );
    cpu.max(memory)
}

#[tokio::test]
#[ignore = "a measurement"]
async fn ten_times_the_work_costs_about_ten_times_as_much() {
    let ratios = [
        compare("backlog", 1_000, backlog).await,
        compare("stored runs", 10_000, stored_runs).await,
        compare("steps", 30, steps).await,
        compare("thread's history", 200, thread).await,
        compare("body bytes", 2_000_000, body_bytes).await,
    ];
    assert!(ratios.iter().all(|ratio| *ratio < MOST), "{ratios:.1?}");
}
