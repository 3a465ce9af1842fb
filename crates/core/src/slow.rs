//! Work that may take long, such as a heavy template. The program says how to make room for it.

use std::sync::OnceLock;

/// Calls its argument once.
pub type Runner = fn(&mut dyn FnMut());

/// Input from this size on takes more than a few milliseconds to parse.
pub const LARGE_BYTES: usize = 256 << 10;

static RUNNER: OnceLock<Runner> = OnceLock::new();

pub fn set_runner(runner: Runner) {
    let _ = RUNNER.set(runner);
}

/// `work` must not call this again, as a runner may let only so many go at once.
pub fn run<T>(work: impl FnOnce() -> T) -> T {
    let Some(runner) = RUNNER.get() else {
        return work();
    };
    let (mut work, mut result) = (Some(work), None);
    runner(&mut || result = work.take().map(|work| work()));
    result.expect("a runner calls its argument once")
}

pub fn run_if<T>(is_slow: bool, work: impl FnOnce() -> T) -> T {
    if is_slow { run(work) } else { work() }
}
