//! Tasks that move only when the simulation moves them, so that a seed fixes their order.

use std::cell::Cell;
use std::future::poll_fn;
use std::task::{Context, Poll, Waker};

use futures_util::FutureExt;
use futures_util::future::LocalBoxFuture;
use nightdesk_core::id::RunId;
use tokio::runtime::Handle;

thread_local! {
    static HAS_YIELDED: Cell<bool> = const { Cell::new(false) };
    static RUN: Cell<Option<RunId>> = const { Cell::new(None) };
}

/// A point at which another actor may move, or the daemon may die.
pub async fn give_way() {
    let mut is_back = false;
    poll_fn(|context| {
        if std::mem::replace(&mut is_back, true) {
            return Poll::Ready(());
        }
        HAS_YIELDED.set(true);
        context.waker().wake_by_ref();
        Poll::Pending
    })
    .await;
}

/// Does real I/O within one step.
pub fn at_once<T>(work: impl Future<Output = T>) -> T {
    Handle::current().block_on(work)
}

/// The run of the actor that is moving.
pub fn current_run() -> RunId {
    RUN.get().expect("only a worker calls models and tools")
}

pub struct Actor {
    pub run: Option<RunId>,
    work: LocalBoxFuture<'static, ()>,
}

impl Actor {
    pub fn new(run: Option<RunId>, work: impl Future + 'static) -> Self {
        let work = work.map(drop).boxed_local();
        Self { run, work }
    }

    /// Moves on to where it next gives way, or waits for another actor. True once it has finished.
    pub fn step(&mut self) -> bool {
        RUN.set(self.run);
        HAS_YIELDED.set(false);
        for _ in 0..20 {
            if (self
                .work
                .poll_unpin(&mut Context::from_waker(Waker::noop())))
            .is_ready()
            {
                return true;
            }
            if HAS_YIELDED.get() {
                break;
            }
            // It may be waiting for a file. There is one blocking thread, and it works in order.
            at_once(tokio::task::spawn_blocking(|| ())).unwrap();
        }
        false
    }
}
