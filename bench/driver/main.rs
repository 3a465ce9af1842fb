//! Gives each system the same work, one at a time, and prints what it cost.
//! `docs/performance.md` has the method.

mod fakes;
mod floor;
mod load;
mod measure;
mod processes;
mod report;
mod system;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Parser;
use nightdesk_core::units::Size;

use crate::system::System;

#[derive(Parser)]
#[command(bin_name = "bench/run")]
struct Options {
    #[arg(default_values = ["floor", "nightdesk", "nightdesk-stored"])]
    systems: Vec<System>,
    /// Runs before anything is measured.
    #[arg(long, default_value_t = 200)]
    warm_up: usize,
    /// Runs in the steady workload.
    #[arg(long, default_value_t = 2000, value_parser = at_least_one)]
    runs: usize,
    /// How many of them are under way at once.
    #[arg(long, default_value_t = 32, value_parser = at_least_one)]
    at_once: usize,
    /// Runs in the burst, all at once, on a slow model.
    #[arg(long, default_value_t = 1000, value_parser = at_least_one)]
    burst: usize,
    /// Runs that `nightdesk-stored` holds beforehand.
    #[arg(long, default_value_t = 20_000)]
    stored: usize,
    /// A system that uses more is stopped.
    #[arg(long, default_value = "4GiB")]
    memory_cap: Size,
    /// Where the stores are made; on a RAM disk, syncs would be free.
    #[arg(long, default_value = "/var/tmp")]
    dir: PathBuf,
    /// The binary to measure.
    #[arg(long, env = "NIGHTDESK_BIN", default_value = env!("CARGO_BIN_EXE_nightdesk"))]
    nightdesk: PathBuf,
    /// Where `bench/run` has installed the peers.
    #[arg(long, hide = true)]
    peers: Option<PathBuf>,
    /// Be the floor's process.
    #[arg(long, hide = true)]
    serve_floor: bool,
    /// `cargo bench` passes this.
    #[arg(long = "bench", hide = true)]
    _bench: bool,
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
            match measure::measure(system, &options).await {
                Ok(figures) => measured.push(figures),
                Err(error) => eprintln!("{system} failed: {error:#}"),
            }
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
