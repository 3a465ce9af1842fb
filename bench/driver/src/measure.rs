//! One system's turn.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use tokio::time::sleep;

use crate::Options;
use crate::fakes::Fakes;
use crate::job::Kind;
use crate::load::{Batch, Load};
use crate::processes::Processes;
use crate::system::{Installation, System};

const BEFORE_IDLE: Duration = Duration::from_secs(2);
/// A system still records a run's end after it has delivered the result.
const SETTLING: Duration = Duration::from_millis(500);
const BETWEEN_SAMPLES: Duration = Duration::from_millis(250);
const FILLING_AT_ONCE: usize = 256;
const LARGE_EVENTS: usize = 5;

pub struct Figures {
    pub system: System,
    pub start: Duration,
    pub idle_memory: u64,
    pub bytes_per_run: f64,
    pub bytes_per_long_run: f64,
    pub steady: Workload,
    pub burst: Workload,
    pub long: Workload,
    /// Only for `nightdesk`.
    pub peaks: Option<Peaks>,
}

pub struct Workload {
    pub wall: Duration,
    pub cpu: Duration,
    pub peak_memory: u64,
    /// Shortest first.
    pub latencies: Vec<Duration>,
}

/// The most memory that a new daemon needs for big events.
#[derive(Clone, Copy)]
pub struct Peaks {
    pub large: u64,
    pub wide: u64,
}

pub async fn measure(system: System, options: &Options) -> Result<Figures> {
    let mut figures = Turn::take(system, options, async |turn| turn.workloads().await).await?;
    if system == System::Nightdesk {
        let peak = async |kind, count| {
            let batch = Batch::new(kind, count, 1);
            Turn::take(system, options, async |turn| turn.peak(batch).await).await
        };
        figures.peaks = Some(Peaks {
            large: peak(Kind::Large, LARGE_EVENTS).await?,
            wide: peak(Kind::Wide, 1).await?,
        });
    }
    Ok(figures)
}

struct Turn<'a> {
    system: System,
    options: &'a Options,
    installation: &'a Installation<'a>,
    load: Load<'a>,
}

impl Turn<'_> {
    /// Does the work on a new installation.
    async fn take<T>(
        system: System,
        options: &Options,
        work: impl AsyncFnOnce(&Turn) -> Result<T>,
    ) -> Result<T> {
        let fakes = Fakes::start()?;
        let installation = Installation::new(system, options, &fakes).await?;
        let turn = Turn {
            load: Load::new(&fakes, &installation)?,
            installation: &installation,
            system,
            options,
        };
        let done = work(&turn).await;
        done.map_err(|error| anyhow!("{error:#}\n{}", installation.end_of_log()))
    }

    async fn workloads(&self) -> Result<Figures> {
        let options = self.options;
        let time = Duration::from_secs(options.seconds);
        let short = |count| Batch::new(Kind::Short, count, options.at_once);
        self.make_store().await?;

        let (before, launched) = (self.stored(), Instant::now());
        let mut processes = self.start().await?;
        let start = launched.elapsed();
        sleep(BEFORE_IDLE).await;
        let idle_memory = processes.memory();
        let warm_up = self.load.run(short(options.warm_up).within(time / 4));
        self.watch(&mut processes, warm_up).await?;
        let steady = short(options.runs).within(time);
        let steady = self.workload(&mut processes, steady).await?;
        let burst = Batch::new(Kind::Slow, options.burst, options.burst);
        let burst = self.workload(&mut processes, burst).await?;
        if self.system != System::Floor {
            self.require_dedupe().await?;
        }
        processes.stop().await?;
        let bytes_per_run = self.stored().per_run_since(&before);

        let before = self.stored();
        let mut processes = self.installation.start().await?;
        let long = |count| Batch::new(Kind::Long, count, options.long_at_once());
        let warm_up = self.load.run(long(self.system.nodes()));
        self.watch(&mut processes, warm_up).await?;
        let long = long(options.long_runs).within(time / 2);
        let long = self.workload(&mut processes, long).await?;
        processes.stop().await?;

        if let repeated @ 1.. = self.load.repeated_exchanges() {
            eprintln!("  it made {repeated} exchanges more than the work needs");
        }
        Ok(Figures {
            system: self.system,
            start,
            idle_memory,
            bytes_per_run,
            bytes_per_long_run: self.stored().per_run_since(&before),
            steady,
            burst,
            long,
            peaks: None,
        })
    }

    async fn peak(&self, batch: Batch) -> Result<u64> {
        let mut processes = self.start().await?;
        self.workload(&mut processes, batch).await?;
        let peak = processes.high_water_mark();
        processes.stop().await?;
        Ok(peak)
    }

    /// Returns once each node has taken a run, and the results have come.
    async fn start(&self) -> Result<Processes> {
        let mut processes = self.installation.start().await?;
        let first = Batch::new(Kind::Short, self.system.nodes(), 1);
        self.watch(&mut processes, self.load.run(first)).await?;
        Ok(processes)
    }

    /// A first start, so that making tables is no part of any figure.
    async fn make_store(&self) -> Result<()> {
        let mut processes = self.installation.start().await?;
        self.watch(&mut processes, self.installation.register())
            .await?;
        let count = match self.system {
            System::NightdeskStored => self.options.stored,
            system => system.nodes(),
        };
        let filling = Batch::new(Kind::Short, count, FILLING_AT_ONCE);
        self.workload(&mut processes, filling).await?;
        processes.stop().await
    }

    fn stored(&self) -> Stored {
        Stored {
            bytes: self.installation.bytes_stored(),
            runs: self.load.started(),
        }
    }

    async fn require_dedupe(&self) -> Result<()> {
        let before = self.load.repeated_exchanges();
        self.load.repeat_first().await?;
        sleep(SETTLING).await;
        ensure!(
            self.load.repeated_exchanges() == before,
            "a repeated key started a run"
        );
        Ok(())
    }

    async fn workload(&self, processes: &mut Processes, batch: Batch) -> Result<Workload> {
        let (cpu_before, began) = (processes.cpu(), Instant::now());
        let (latencies, peak_memory) = self.watch(processes, self.load.run(batch)).await?;
        let wall = began.elapsed();
        sleep(SETTLING).await;
        Ok(Workload {
            wall,
            cpu: processes.cpu().saturating_sub(cpu_before),
            peak_memory: peak_memory.max(processes.memory()),
            latencies,
        })
    }

    /// Gives the peak memory too. It fails if a process ends or the memory cap is passed.
    async fn watch<T>(
        &self,
        processes: &mut Processes,
        work: impl Future<Output = Result<T>>,
    ) -> Result<(T, u64)> {
        let (mut work, mut peak) = (std::pin::pin!(work), 0);
        let cap = self.options.memory_cap;
        loop {
            if let Ok(done) = tokio::time::timeout(BETWEEN_SAMPLES, &mut work).await {
                return Ok((done?, peak));
            }
            processes.require_running()?;
            peak = processes.memory().max(peak);
            ensure!(peak <= cap.as_u64(), "it used more memory than {cap}");
        }
    }
}

/// A stopped system's store.
struct Stored {
    bytes: u64,
    runs: usize,
}

impl Stored {
    /// Below zero if the store has shrunk.
    fn per_run_since(&self, before: &Self) -> f64 {
        (self.bytes as f64 - before.bytes as f64) / (self.runs - before.runs) as f64
    }
}
