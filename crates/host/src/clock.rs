use std::time::Duration;

use futures_util::future::BoxFuture;
use jiff::Timestamp;

/// The wall clock. It is passed in, so that a test can move it.
pub trait Clock: Send + Sync {
    fn now(&self) -> Timestamp;

    /// A pause before trying again, which a simulation need not sit through.
    fn sleep(&self, time: Duration) -> BoxFuture<'static, ()> {
        Box::pin(tokio::time::sleep(time))
    }
}

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        // A run stores some twenty times, and finer digits are noise that does not compress.
        let now = Timestamp::now();
        Timestamp::from_microsecond(now.as_microsecond()).unwrap_or(now)
    }
}
