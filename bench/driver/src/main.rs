//! Gives each system the same work, one at a time, and prints what it cost.
//! `docs/performance.md` has the method.

mod fakes;
mod floor;
mod github;
mod http;
mod job;
mod journal;
mod load;
mod measure;
mod processes;
mod report;
mod system;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};
use bytesize::ByteSize;
use clap::Parser;

use crate::system::System;

#[derive(Parser)]
#[command(bin_name = "bench/run")]
struct Options {
    /// `bench/run` takes all of them, if none is named.
    systems: Vec<System>,
    /// The most runs before anything is measured.
    #[arg(long, default_value_t = 200)]
    warm_up: usize,
    /// The most runs in the steady workload.
    #[arg(long, default_value_t = 5000, value_parser = at_least_one)]
    runs: usize,
    /// The most runs in the long workload.
    #[arg(long, default_value_t = 300, value_parser = at_least_one)]
    long_runs: usize,
    /// How long the steady workload starts runs. The long one has half of it, and the warm-up a quarter.
    #[arg(long, default_value_t = 8)]
    seconds: u64,
    /// How many runs are under way at once. In the long workload, a quarter of that.
    #[arg(long, default_value_t = 32, value_parser = at_least_one)]
    at_once: usize,
    /// Runs in the burst, all at once, on a slow model.
    #[arg(long, default_value_t = 1000, value_parser = at_least_one)]
    burst: usize,
    /// Runs that `nightdesk-stored` holds beforehand.
    #[arg(long, default_value_t = 20_000, value_parser = at_least_one)]
    stored: usize,
    /// A system that uses more is stopped.
    #[arg(long, default_value = "4GiB")]
    memory_cap: ByteSize,
    /// Where the stores are made; on a RAM disk, syncs would be free.
    #[arg(long, default_value = "/var/tmp")]
    dir: PathBuf,
    /// The binary to measure.
    #[arg(long, env = "NIGHTDESK_BIN", default_value = "target/dist/nightdesk")]
    nightdesk: PathBuf,
    /// Where `bench/run` has installed the peers.
    #[arg(long, hide = true)]
    peers: Option<PathBuf>,
    /// Be the floor's process.
    #[arg(long, hide = true)]
    serve_floor: bool,
}

impl Options {
    fn long_at_once(&self) -> usize {
        self.at_once.div_ceil(4)
    }
}

fn at_least_one(text: &str) -> Result<usize> {
    Ok(text.parse::<std::num::NonZeroUsize>()?.get())
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    if options.serve_floor {
        return floor::serve().await;
    }
    let mut measured = Vec::new();
    let all = async {
        for &system in &options.systems {
            eprintln!("measuring {system}");
            let began = Instant::now();
            match measure::measure(system, &options).await {
                Ok(figures) => measured.push(figures),
                Err(error) => eprintln!("{system} failed: {error:#}"),
            }
            eprintln!("  that took {:.0?}", began.elapsed());
        }
    };
    // Dropping the work ends its processes and removes their folders.
    tokio::select! {
        () = all => {}
        _ = tokio::signal::ctrl_c() => {}
    }
    report::print(&measured, &options);
    ensure!(
        measured.len() == options.systems.len(),
        "not every system was measured"
    );
    Ok(())
}
