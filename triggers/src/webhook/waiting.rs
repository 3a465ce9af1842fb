//! Callers who wait for their run to end.

use std::time::Duration;

use nightdesk_core::id::RunId;
use nightdesk_host::descriptors::connections_per_listener;
use nightdesk_host::intake::{Intake, RunResult};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

pub(super) struct Waiting {
    places: Semaphore,
    pub stop: CancellationToken,
}

impl Default for Waiting {
    fn default() -> Self {
        Self {
            // Half of the listener's connections, so that other senders still get in.
            places: Semaphore::new(connections_per_listener() / 2),
            stop: CancellationToken::new(),
        }
    }
}

impl Waiting {
    /// Pending if the run does not end in time, too many wait, or the daemon stops. It asks the
    /// store, as the run may end on another node.
    pub async fn until_ended(&self, run: RunId, intake: &dyn Intake, most: Duration) -> RunResult {
        // A caller who gets no place is still given a result that is there.
        let place = self.places.try_acquire();
        let ended = async {
            let mut pause = FIRST_PAUSE;
            loop {
                match intake.result(run).await.unwrap_or(RunResult::Pending) {
                    RunResult::Pending if place.is_ok() => sleep(pause).await,
                    result => return result,
                }
                pause = LONGEST_PAUSE.min(pause * 3 / 2);
            }
        };
        let in_time = self.stop.run_until_cancelled(timeout(most, ended)).await;
        in_time.and_then(Result::ok).unwrap_or(RunResult::Pending)
    }
}
