//! The figures as Markdown tables.

use std::time::Duration;

use crate::Options;
use crate::fakes::SLOW_MODEL;
use crate::measure::{Figures, Workload};
use crate::system::System;

type Column = (&'static str, fn(&Figures) -> f64);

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

struct Target {
    figure: Column,
    /// Whether a system is one to compare with.
    against: (&'static str, fn(System) -> bool),
    bound: Bound,
}

enum Bound {
    AtMost(f64),
    AtLeast(f64),
}

const TARGETS: [Target; 4] = {
    let peers = ("the best peer's", System::is_peer as fn(System) -> bool);
    let (cpu, rate, idle_memory) = (STEADY[0], STEADY[1], STEADY[4]);
    [
        Target {
            figure: cpu,
            against: peers,
            bound: Bound::AtMost(0.1),
        },
        Target {
            figure: idle_memory,
            against: peers,
            bound: Bound::AtMost(0.25),
        },
        Target {
            figure: rate,
            against: peers,
            bound: Bound::AtLeast(5.0),
        },
        Target {
            figure: cpu,
            against: ("the floor's", |system| system == System::Floor),
            bound: Bound::AtMost(3.0),
        },
    ]
};

pub fn print(all: &[Figures], options: &Options) {
    println!("\n{} runs, {} at a time:", options.runs, options.at_once);
    table(all, STEADY);
    println!(
        "\n{} runs at once, on a model that takes {SLOW_MODEL:?}:",
        options.burst
    );
    table(all, BURST);
    println!();
    for line in TARGETS.iter().filter_map(|target| target.verdict(all)) {
        println!("- {line}");
    }
}

fn table(all: &[Figures], columns: &[Column]) {
    let names: Vec<&str> = columns.iter().map(|(name, _)| *name).collect();
    println!("\n| System | {} |", names.join(" | "));
    println!("|---|{}", "--:|".repeat(columns.len()));
    for figures in all {
        let cells: Vec<String> = columns.iter().map(|(_, of)| rounded(of(figures))).collect();
        println!("| {} | {} |", figures.system, cells.join(" | "));
    }
}

impl Target {
    /// None unless both sides were measured.
    fn verdict(&self, all: &[Figures]) -> Option<String> {
        let ((name, of), (whose, is_rival)) = (self.figure, self.against);
        let own = of(all.iter().find(|it| it.system == System::Nightdesk)?);
        let rivals = all.iter().filter(|it| is_rival(it.system)).map(of);
        let (ratio, wanted, is_met) = match self.bound {
            Bound::AtMost(most) => {
                let ratio = own / rivals.reduce(f64::min)?;
                (ratio, format!("at most {most}"), ratio <= most)
            }
            Bound::AtLeast(least) => {
                let ratio = own / rivals.reduce(f64::max)?;
                (ratio, format!("at least {least}"), ratio >= least)
            }
        };
        let verdict = if is_met { "met" } else { "missed" };
        Some(format!(
            "{name}: {ratio:.2} times {whose}; the target, {wanted}, is {verdict}."
        ))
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
