//! The figures of `docs/operations.md`. They need a quiet machine:
//! `cargo test --release -- --ignored --nocapture --test-threads 1 store::daemon::scaling`

use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio_postgres::Client;

use super::shop::Shop;
use crate::store::postgres::{Postgres, connect};
use crate::support::Daemon;

async fn start_nodes(shop: &Shop, url: &str, count: usize, workers: usize) -> Vec<Daemon> {
    let nodes = join_all((0..count).map(|_| shop.project(Some(url), workers, "").serve())).await;
    nodes
        .iter()
        .enumerate()
        .for_each(|(index, node)| shop.advertise(index, Some(node)));
    nodes
}

/// Posts that many more jobs, each in a thread of its own, and returns the runs per second.
async fn work(shop: &Shop, runs: usize, senders: usize) -> f64 {
    let (began, first) = (Instant::now(), shop.accepted());
    join_all((0..senders).map(async |sender| {
        for job in (first + sender..first + runs).step_by(senders) {
            shop.submit(job as u64, job as u64).await;
        }
    }))
    .await;
    shop.wait_for_deliveries(first + runs).await;
    runs as f64 / began.elapsed().as_secs_f64()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "a measurement"]
async fn three_nodes_against_one() {
    let server = Postgres::start(&[]).await;
    let mut rates = Vec::new();
    for count in [1, 3] {
        let shop = Shop::open(Duration::from_secs(1)).await;
        let _nodes = start_nodes(&shop, &server.database().await, count, 8).await;
        rates.push(work(&shop, 192, 8).await);
    }
    let ratio = rates[1] / rates[0];
    println!("runs per second: {rates:.2?}; {ratio:.2} times as many on three nodes");
    assert!(ratio >= 2.7);
}

/// Write transactions, kilobytes of log, milliseconds of CPU and kilobytes stored, so far.
async fn meters(client: &Client) -> [f64; 4] {
    let read = "SELECT txid_current()::float8, (pg_current_wal_lsn() - '0/0')::float8 / 1000,
        pg_database_size(current_database())::float8 / 1000, ARRAY(SELECT pid FROM pg_stat_activity)";
    let row = client.query_one(read, &[]).await.unwrap();
    let nanoseconds = row.get::<_, Vec<i32>>(3).into_iter().filter_map(|pid| {
        let times = std::fs::read_to_string(format!("/proc/{pid}/schedstat")).ok()?;
        times.split(' ').next()?.parse::<f64>().ok()
    });
    [
        row.get(0),
        row.get(1),
        nanoseconds.sum::<f64>() / 1e6,
        row.get(2),
    ]
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "a measurement"]
async fn what_a_run_costs_the_database() {
    let (server, shop) = (Postgres::start(&[]).await, Shop::open(Duration::ZERO).await);
    let url = server.database().await;
    let (_nodes, client) = (
        start_nodes(&shop, &url, 3, 32).await,
        connect(&url).await.unwrap(),
    );
    work(&shop, 100, 32).await;
    for (load, batches, runs) in [("one at a time", 100, 1), ("2,000 at once", 1, 2000)] {
        let (before, began) = (meters(&client).await, Instant::now());
        for _ in 0..batches {
            work(&shop, runs, 32).await;
        }
        let (after, runs) = (meters(&client).await, (batches * runs) as f64);
        let [transactions, log, cpu, stored] =
            std::array::from_fn(|n| (after[n] - before[n]) / runs);
        println!(
            "{load}: {:.0} runs per second; per run {transactions:.1} transactions, \
             {log:.0} kB of log, {cpu:.1} ms of CPU, {stored:.0} kB stored",
            runs / began.elapsed().as_secs_f64()
        );
    }
}
