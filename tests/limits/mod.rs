//! What `docs/limits.md` states, where no other area tests it.

mod connections;
mod events;
mod growth;
mod markdown;
mod memory;
mod runs;
mod templates;

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use crate::support::Daemon;

/// This thread's, so that a busy machine does not count.
pub fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap()
}

fn peak_mb(daemon: &Daemon) -> u64 {
    daemon.status_kb("VmHWM") * 1024 / 1_000_000
}
