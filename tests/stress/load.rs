//! The binary under load.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Instant;

use super::peers::{Peers, send};
use crate::support::{Daemon, eventually};

async fn outage_with_backlog(events: usize) {
    let (peers, mut daemon) = Peers::around("").await;
    peers.is_model_down.store(true, SeqCst);
    let started = Instant::now();
    let accepted = send(&daemon, events, "Go.").await;
    let took = started.elapsed();
    peers.wait_for_alert("is paused").await;
    let (memory, calls) = (
        daemon.resident_kb() / 1024,
        peers.refused_calls.load(SeqCst),
    );
    assert!(
        calls < events / 4,
        "the model was hammered with {calls} calls"
    );

    daemon.kill().await;
    peers.is_model_down.store(false, SeqCst);
    let restarted = Instant::now();
    daemon.start().await;
    peers.wait_for_results(events).await;
    peers.wait_for_alert("answers again").await;
    assert_eq!(*peers.results.lock().unwrap(), accepted);
    let alerts = peers.alerts.lock().unwrap().clone();
    assert_eq!(alerts.len(), 2, "{alerts:?}");
    println!(
        "{events} events accepted in {took:.1?}; {calls} calls to the failing model; {memory} MB resident"
    );
    println!(
        "all delivered {:.1?} after the restart",
        restarted.elapsed()
    );
}

#[tokio::test]
async fn an_outage_with_a_backlog_loses_nothing_and_raises_one_alert() {
    outage_with_backlog(1_000).await;
}

#[tokio::test]
#[ignore = "a measurement"]
async fn an_outage_with_a_backlog_of_ten_thousand() {
    outage_with_backlog(10_000).await;
}

/// `SOAK_RUNS` changes the number of runs.
#[tokio::test]
#[ignore = "a measurement"]
async fn memory_disk_and_open_files_level_off() {
    const ROUND: usize = 250;
    let runs = std::env::var("SOAK_RUNS").map_or(100_000, |runs| runs.parse().unwrap());
    let (peers, daemon) = Peers::around("retention = '2s'").await;
    let text = noise(10_000);
    let (started, mut peaks) = (Instant::now(), Vec::new());
    println!("   runs  seconds  memory MB  disk MB  open files");
    for tenth in 1..=10 {
        let mut peak = [0; 3];
        for _ in 0..runs / 10 / ROUND {
            let accepted = send(&daemon, ROUND, &text).await;
            peers.wait_for_results(ROUND).await;
            assert_eq!(
                std::mem::take(&mut *peers.results.lock().unwrap()),
                accepted
            );
            let now = footprint(&daemon);
            peak = std::array::from_fn(|index| peak[index].max(now[index]));
        }
        let (done, seconds) = (runs * tenth / 10, started.elapsed().as_secs());
        println!(
            "{done:7} {seconds:8} {:10} {:8} {:11}",
            peak[0], peak[1], peak[2]
        );
        peaks.push(peak);
    }
    for (index, what) in ["memory", "disk", "open files"].into_iter().enumerate() {
        let [early, late] =
            [1..4, 7..10].map(|tenths| peaks[tenths].iter().map(|peak| peak[index]).max().unwrap());
        assert!(late * 2 <= early * 3, "{what} grew from {early} to {late}");
    }
    assert_eq!(*peers.alerts.lock().unwrap(), BTreeMap::new());
}

fn noise(length: usize) -> String {
    let mut dice = fastrand::Rng::with_seed(1);
    String::from_iter((0..length).map(|_| dice.alphanumeric()))
}

#[tokio::test]
async fn space_comes_back_after_retention_is_lowered() {
    const RUNS: usize = 300;
    let (peers, mut daemon) = Peers::around("retention = '30d'").await;
    send(&daemon, RUNS, &noise(60_000)).await;
    peers.wait_for_results(RUNS).await;
    let [_, full, _] = footprint(&daemon);
    let config = daemon.read("agent.toml");
    daemon.write("agent.toml", config.replace("'30d'", "'2s'"));
    // After a reload, the next pruning could be a minute away.
    daemon.stop().await;
    daemon.start().await;
    let is_small = async || Some(footprint(&daemon)[1]).filter(|disk| *disk < full / 4);
    let left = eventually("space to come back", is_small).await;
    println!("{full} MB on disk, and {left} MB after `retention` was lowered");
    assert_eq!(daemon.json(&["verify"]).await["faults"], 0);
    assert_eq!(*peers.alerts.lock().unwrap(), BTreeMap::new());
}

/// Megabytes of memory, megabytes on disk, and open files.
fn footprint(daemon: &Daemon) -> [u64; 3] {
    let files = walkdir::WalkDir::new(daemon.path("data"))
        .into_iter()
        .flatten();
    let disk: u64 = files
        .filter_map(|file| file.metadata().ok())
        .map(|file| file.len())
        .sum();
    let open = std::fs::read_dir(format!("/proc/{}/fd", daemon.pid())).unwrap();
    [daemon.resident_kb() >> 10, disk >> 20, open.count() as u64]
}
