//! One system's turn.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use tokio::time::sleep;

use crate::Options;
use crate::fakes::{EXCHANGES_PER_RUN, Fakes};
use crate::load::Load;
use crate::processes::Processes;
use crate::system::{Installation, System};

const BEFORE_IDLE: Duration = Duration::from_secs(2);
/// A system still records a run's end after it has delivered the result.
const SETTLING: Duration = Duration::from_millis(500);
const BETWEEN_SAMPLES: Duration = Duration::from_millis(250);
const FILLING_AT_ONCE: usize = 256;

pub struct Figures {
    pub system: System,
    pub start: Duration,
    pub idle_memory: u64,
    pub bytes_per_run: f64,
    pub steady: Workload,
    pub burst: Workload,
}

pub struct Workload {
    pub wall: Duration,
    pub cpu: Duration,
    pub peak_memory: u64,
    /// Shortest first.
    pub latencies: Vec<Duration>,
}

pub async fn measure(system: System, options: &Options) -> Result<Figures> {
    let fakes = Fakes::start()?;
    let installation = Installation::new(system, options, &fakes).await?;
    let turn = Turn {
        load: Load::new(&fakes, installation.url())?,
        fakes: &fakes,
        installation: &installation,
        system,
        options,
    };
    let figures = turn.take().await;
    figures.map_err(|error| anyhow!("{error:#}\n{}", installation.log()))
}

struct Turn<'a> {
    system: System,
    options: &'a Options,
    fakes: &'a Fakes,
    installation: &'a Installation<'a>,
    load: Load<'a>,
}

impl Turn<'_> {
    async fn take(&self) -> Result<Figures> {
        let Self { options, load, .. } = self;
        self.make_store().await?;
        let (bytes_before, runs_before) = (self.installation.bytes_stored(), load.started());

        let launched = Instant::now();
        let mut processes = self.installation.start().await?;
        self.watch(&mut processes, load.run(1, 1, false)).await?;
        let start = launched.elapsed();
        sleep(BEFORE_IDLE).await;
        let idle_memory = processes.memory();

        self.workload(&mut processes, options.warm_up, options.at_once, false)
            .await?;
        let steady = self
            .workload(&mut processes, options.runs, options.at_once, false)
            .await?;
        let burst = self
            .workload(&mut processes, options.burst, options.burst, true)
            .await?;
        if self.system != System::Floor {
            self.require_dedupe().await?;
        }
        processes.stop().await?;

        let repeated = self.fakes.exchanges() - load.started() * EXCHANGES_PER_RUN;
        if repeated > 0 {
            eprintln!("  it made {repeated} exchanges more than the work needs");
        }
        let grown = self
            .installation
            .bytes_stored()
            .saturating_sub(bytes_before);
        Ok(Figures {
            system: self.system,
            start,
            idle_memory,
            bytes_per_run: grown as f64 / (load.started() - runs_before) as f64,
            steady,
            burst,
        })
    }

    /// A first start, so that making tables is no part of any figure.
    async fn make_store(&self) -> Result<()> {
        let mut processes = self.installation.start().await?;
        self.watch(&mut processes, self.installation.register())
            .await?;
        self.workload(&mut processes, 1, 1, false).await?;
        if self.system == System::NightdeskStored {
            self.workload(&mut processes, self.options.stored, FILLING_AT_ONCE, false)
                .await?;
        }
        processes.stop().await
    }

    async fn require_dedupe(&self) -> Result<()> {
        let before = self.fakes.exchanges();
        self.load.repeat_first().await?;
        sleep(SETTLING).await;
        ensure!(
            self.fakes.exchanges() == before,
            "a repeated key started a run"
        );
        Ok(())
    }

    async fn workload(
        &self,
        processes: &mut Processes,
        count: usize,
        at_once: usize,
        is_slow: bool,
    ) -> Result<Workload> {
        let (cpu_before, began) = (processes.cpu(), Instant::now());
        let runs = self.load.run(count, at_once, is_slow);
        let (latencies, peak_memory) = self.watch(processes, runs).await?;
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
            ensure!(peak <= cap.0 as u64, "it used more memory than {cap}");
        }
    }
}
