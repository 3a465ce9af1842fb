//! How the store in a folder grows. These print figures, and need the process to themselves:
//! `cargo test --release -- --ignored --nocapture --test-threads 1 store::growth::NAME`

use std::time::Instant;

use futures_util::future::join_all;
use nightdesk_core::event::Outcome;
use nightdesk_core::store::{NewRun, Op};
use nightdesk_store::backup;

use super::kit::*;

fn resident_megabytes() -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status
        .lines()
        .find(|line| line.starts_with("VmRSS:"))
        .unwrap();
    line.split_whitespace()
        .nth(1)
        .unwrap()
        .parse::<u64>()
        .unwrap()
        / 1000
}

fn report(kit: &Kit, stage: &str) -> (u64, u64) {
    let disk = kit.folder().join("db").metadata().unwrap().len() / 1_000_000;
    let memory = resident_megabytes();
    println!("{stage}: {memory} MB of memory, {disk} MB on disk");
    (memory, disk)
}

#[tokio::test]
#[ignore = "a measurement"]
async fn waiting_runs() {
    let kit = Kit::new(Kind::Sled).await;
    let mut memory = Vec::new();
    for first in (0..30_000).step_by(25) {
        if first % 10_000 == 0 {
            memory.push(report(&kit, &format!("{first} runs waiting")).0);
        }
        let records = vec![json("x".repeat(2000))];
        kit.enqueue((first..first + 25).map(|id| NewRun {
            records: records.clone(),
            ..threaded(id, &id.to_string())
        }))
        .await;
        let leases = kit.leases(25).await.into_iter();
        join_all(leases.map(|lease| kit.under(lease, [park(Some(kit.after(60)), Some("model"))])))
            .await;
    }
    let (waiting, _) = report(&kit, "30000 runs waiting");
    // The first runs also fill sled's cache and buffers, whatever becomes of them.
    assert!(waiting < memory[1] + 20, "a run should cost under 1 kB");
}

/// 100,000 runs of 10 kB pass through, and the latest 10,000 are kept.
#[tokio::test]
#[ignore = "a measurement"]
async fn retention() {
    let kit = Kit::new(Kind::Sled).await;
    let (mut endings, mut stages) = (Vec::new(), Vec::new());
    for first in (0..100_000).step_by(25) {
        let records = vec![json("x".repeat(10_000))];
        kit.enqueue((first..first + 25).map(|id| NewRun {
            records: records.clone(),
            ..run(id)
        }))
        .await;
        let leases = kit.leases(25).await.into_iter();
        join_all(
            leases.map(|lease| kit.under(lease, [Op::Append(json(1)), finish(Outcome::Done)])),
        )
        .await;
        endings.push(kit.after(0));
        kit.pass(1);
        kit.prune(endings[endings.len().saturating_sub(400)])
            .await
            .unwrap();
        if (first + 25) % 10_000 == 0 {
            stages.push(report(&kit, &format!("{} runs", first + 25)));
        }
    }
    backup::write(&*kit, &kit.dir.path().join("backup"))
        .await
        .unwrap();
    report(&kit, "after a backup");
    let closed = Instant::now();
    let kit = kit.restart().await;
    report(&kit, &format!("reopened in {:?}", closed.elapsed()));
    let (half_way, end) = (stages[4], stages[9]);
    assert!(
        end.0 < half_way.0 * 5 / 4 && end.1 < half_way.1 * 5 / 4,
        "they should level off"
    );
}
