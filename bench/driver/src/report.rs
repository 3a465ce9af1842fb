//! The figures as Markdown tables.

use std::fmt;
use std::time::Duration;

use crate::Options;
use crate::job::SLOW_MODEL;
use crate::measure::{Figures, Workload};
use crate::system::System;

type Figure = fn(&Figures) -> f64;
type Column = (&'static str, Figure);

const STEADY: &[Column] = &[
    ("CPU per run (ms)", |it| it.steady.cpu_per_run()),
    ("Runs per second", |it| it.steady.rate()),
    ("Median (ms)", |it| it.steady.latency(50)),
    ("99th percentile (ms)", |it| it.steady.latency(99)),
    ("Idle memory (MB)", |it| megabytes(it.idle_memory)),
    ("Peak memory (MB)", |it| megabytes(it.steady.peak_memory)),
    ("Stored per run (kB)", |it| it.bytes_per_run / 1e3),
    ("Start (ms)", |it| milliseconds(it.start)),
];
const BURST: &[Column] = &[
    ("CPU per run (ms)", |it| it.burst.cpu_per_run()),
    ("All done (s)", |it| it.burst.wall.as_secs_f64()),
    ("Median (s)", |it| it.burst.latency(50) / 1e3),
    ("99th percentile (s)", |it| it.burst.latency(99) / 1e3),
    ("Peak memory (MB)", |it| megabytes(it.burst.peak_memory)),
];
const LONG: &[Column] = &[
    ("CPU per run (ms)", |it| it.long.cpu_per_run()),
    ("Runs per second", |it| it.long.rate()),
    ("Median (ms)", |it| it.long.latency(50)),
    ("Peak memory (MB)", |it| megabytes(it.long.peak_memory)),
    ("Stored per run (kB)", |it| it.bytes_per_long_run / 1e3),
];

struct Target {
    name: &'static str,
    figure: Figure,
    /// The systems whose best figure it is divided by.
    against: Option<fn(System) -> bool>,
    bound: Bound,
}

#[derive(Clone, Copy)]
enum Bound {
    AtMost(f64),
    AtLeast(f64),
}

const TARGETS: [Target; 7] = [
    Target {
        name: "CPU per run, against the best peer",
        figure: |it| it.steady.cpu_per_run(),
        against: Some(System::is_peer),
        bound: Bound::AtMost(0.1),
    },
    Target {
        name: "Runs per second, against the best peer",
        figure: |it| it.steady.rate(),
        against: Some(System::is_peer),
        bound: Bound::AtLeast(6.0),
    },
    Target {
        name: "Idle memory, against the best peer",
        figure: |it| megabytes(it.idle_memory),
        against: Some(System::is_peer),
        bound: Bound::AtMost(0.25),
    },
    Target {
        name: "Stored per run (kB)",
        figure: |it| it.bytes_per_run / 1e3,
        against: None,
        bound: Bound::AtMost(4.0),
    },
    Target {
        name: "Peak memory for five events of 20 MB (MB)",
        figure: |it| it.peaks.map_or(f64::NAN, |peaks| megabytes(peaks.large)),
        against: None,
        bound: Bound::AtMost(200.0),
    },
    Target {
        name: "Peak memory for one event of 90,000 small objects (MB)",
        figure: |it| it.peaks.map_or(f64::NAN, |peaks| megabytes(peaks.wide)),
        against: None,
        bound: Bound::AtMost(200.0),
    },
    Target {
        name: "CPU per run, against the durable floor",
        figure: |it| it.steady.cpu_per_run(),
        against: Some(|system| system == System::DurableFloor),
        bound: Bound::AtMost(2.0),
    },
];

pub fn print(all: &[Figures], options: &Options) {
    println!("\nShort runs, {} at a time:", options.at_once);
    table(all, |it| &it.steady, STEADY);
    println!("\nShort runs all at once, on a model that takes {SLOW_MODEL:?}:");
    table(all, |it| &it.burst, BURST);
    println!("\nLong runs, {} at a time:", options.long_at_once());
    table(all, |it| &it.long, LONG);
    println!("\n| Figure | Target | Measured | |\n|---|---|---|---|");
    for target in &TARGETS {
        println!(
            "| {} | {} | {} |",
            target.name,
            target.bound,
            target.verdict(all)
        );
    }
}

fn table(all: &[Figures], workload: fn(&Figures) -> &Workload, columns: &[Column]) {
    let names: Vec<&str> = columns.iter().map(|(name, _)| *name).collect();
    println!("\n| System | Runs | {} |", names.join(" | "));
    println!("|---|--:|{}", "--:|".repeat(columns.len()));
    for figures in all {
        let runs = workload(figures).latencies.len();
        let cells: Vec<String> = columns.iter().map(|(_, of)| rounded(of(figures))).collect();
        println!("| {} | {runs} | {} |", figures.system, cells.join(" | "));
    }
}

impl Target {
    /// The row's last two cells.
    fn verdict(&self, all: &[Figures]) -> String {
        let Some((value, shown)) = self.measured(all) else {
            return "| Not measured".to_owned();
        };
        let is_met = match self.bound {
            Bound::AtMost(most) => value <= most,
            Bound::AtLeast(least) => value >= least,
        };
        format!("{shown} | {}", if is_met { "Met" } else { "Missed" })
    }

    fn measured(&self, all: &[Figures]) -> Option<(f64, String)> {
        let of = self.figure;
        let own = of(all.iter().find(|it| it.system == System::Nightdesk)?);
        let Some(is_rival) = self.against else {
            return Some((own, rounded(own)));
        };
        let rivals = all.iter().filter(|it| is_rival(it.system));
        let order = |a: &&Figures, b: &&Figures| of(a).total_cmp(&of(b));
        let best = match self.bound {
            Bound::AtMost(_) => rivals.min_by(order),
            Bound::AtLeast(_) => rivals.max_by(order),
        }?;
        let ratio = own / of(best);
        Some((ratio, format!("{ratio:.3} times `{}`", best.system)))
    }
}

impl fmt::Display for Bound {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtMost(most) => write!(f, "At most {most}"),
            Self::AtLeast(least) => write!(f, "At least {least}"),
        }
    }
}

impl Workload {
    fn cpu_per_run(&self) -> f64 {
        milliseconds(self.cpu) / self.latencies.len() as f64
    }

    fn rate(&self) -> f64 {
        self.latencies.len() as f64 / self.wall.as_secs_f64()
    }

    fn latency(&self, percentile: usize) -> f64 {
        let rank = (self.latencies.len() * percentile).div_ceil(100);
        milliseconds(self.latencies[rank - 1])
    }
}

fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

fn megabytes(bytes: u64) -> f64 {
    bytes as f64 / 1e6
}

fn rounded(value: f64) -> String {
    let decimals = usize::from(value < 100.0) + usize::from(value < 10.0);
    format!("{value:.decimals$}")
}
