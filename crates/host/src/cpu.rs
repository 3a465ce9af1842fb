//! Keeps slow computing off the threads that serve requests.

use std::sync::{Condvar, Mutex, PoisonError};

/// Each may hold much memory, so their number does not grow with the machine.
const AT_ONCE: usize = 2;

static RUNNING: Mutex<usize> = Mutex::new(0);
static FREED: Condvar = Condvar::new();

/// A [`nightdesk_core::slow::Runner`] for tokio's multi-threaded runtime.
pub fn run_aside(work: &mut dyn FnMut()) {
    tokio::task::block_in_place(|| {
        let _turn = Turn::wait();
        work();
    });
}

struct Turn;

impl Turn {
    fn wait() -> Self {
        let running = RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
        let running = FREED.wait_while(running, |running| *running >= AT_ONCE);
        *running.unwrap_or_else(PoisonError::into_inner) += 1;
        Self
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        *RUNNING.lock().unwrap_or_else(PoisonError::into_inner) -= 1;
        FREED.notify_one();
    }
}
