//! tokio's `spawn` and `spawn_blocking`, with the work boxed. tokio's task machinery is compiled
//! anew for each type of work, and boxing lets all callers share one copy.

use std::any::Any;

use futures_util::future::{BoxFuture, FutureExt};
use tokio::task::{JoinError, JoinHandle};

type Output = Box<dyn Any + Send>;

pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> JoinHandle<()> {
    tokio::spawn(work.boxed())
}

/// Starts at once, and goes on even if nobody waits for its result.
pub fn spawn_for_result<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> impl Future<Output = Result<T, JoinError>> {
    let work: BoxFuture<Output> = Box::pin(async { Box::new(work.await) as Output });
    result_of(tokio::spawn(work))
}

/// Starts at once, and goes on even if nobody waits for its result.
pub fn spawn_blocking<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> impl Future<Output = Result<T, JoinError>> {
    let work: Box<dyn FnOnce() -> Output + Send> = Box::new(|| Box::new(work()));
    result_of(tokio::task::spawn_blocking(work))
}

async fn result_of<T: 'static>(task: JoinHandle<Output>) -> Result<T, JoinError> {
    Ok(*task.await?.downcast().expect("the work gives this type"))
}
