//! Waking at a time of the wall clock, which a suspended machine's timers do not do.

use std::sync::LazyLock;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_cron_scheduler::{Job, JobScheduler};
use tokio_util::sync::CancellationToken;

/// An alarm that nobody waits for any more is gone after this long.
const LONGEST: u64 = 60 * 60;
/// A schedule still goes on, this much later, if the alarm never rings.
const GRACE: Duration = Duration::from_secs(2);

/// A scheduler looks at the clock twice a second and cannot be taken down whole, so all schedules
/// share one, on a thread of its own.
static ALARMS: LazyLock<UnboundedSender<Job>> = LazyLock::new(|| {
    let (sender, jobs) = unbounded_channel();
    std::thread::spawn(|| {
        if let Err(error) = run_scheduler(jobs) {
            tracing::warn!("the alarm clock stopped, so schedules may fire late: {error:#}");
        }
    });
    sender
});

/// Returns at `due` or before it: the caller looks at the clock again.
pub async fn sleep(now: Timestamp, due: Timestamp) {
    let Ok(seconds @ 1..) = u64::try_from(due.as_second() - now.as_second()) else {
        return;
    };
    let delay = Duration::from_secs(seconds.min(LONGEST));
    let fired = CancellationToken::new();
    let signal = fired.clone();
    if let Ok(job) = Job::new_one_shot(delay, move |_, _| signal.cancel()) {
        let _ = ALARMS.send(job);
    }
    let _ = tokio::time::timeout(delay + GRACE, fired.cancelled()).await;
}

fn run_scheduler(mut jobs: UnboundedReceiver<Job>) -> anyhow::Result<()> {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().build()?.block_on(async {
        let scheduler = JobScheduler::new().await?;
        scheduler.start().await?;
        while let Some(job) = jobs.recv().await {
            scheduler.add(job).await?;
        }
        Ok(())
    })
}
