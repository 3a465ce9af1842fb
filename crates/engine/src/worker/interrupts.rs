//! Lets a cancel or a shutdown break into slow work.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use nightdesk_core::{id::RunId, run::Post};
use nightdesk_host::store::Store;
use tokio::sync::broadcast::{Receiver, error::TryRecvError};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// How long work that can be done again may delay a shutdown.
pub const BRIEF: Duration = Duration::from_secs(3);

pub(super) struct Interrupts {
    store: Arc<dyn Store>,
    stop: CancellationToken,
    run: RunId,
    notifications: Receiver<RunId>,
    stopping_since: OnceLock<Instant>,
}

impl Interrupts {
    /// The claim must know of any post from before `notifications` began.
    pub fn new(
        store: Arc<dyn Store>,
        stop: CancellationToken,
        run: RunId,
        notifications: Receiver<RunId>,
    ) -> Self {
        Self {
            store,
            stop,
            run,
            notifications,
            stopping_since: OnceLock::new(),
        }
    }

    /// Whether something may have reached the inbox since the last call.
    pub fn take_notification(&mut self) -> bool {
        let mut is_notified = false;
        loop {
            match self.notifications.try_recv() {
                Ok(run) => is_notified |= run == self.run,
                Err(TryRecvError::Lagged(_)) => is_notified = true,
                Err(_) => return is_notified,
            }
        }
    }

    /// `None` if the run is cancelled first, or the daemon has been stopping for `patience`.
    pub async fn race<T>(&self, patience: Duration, work: impl Future<Output = T>) -> Option<T> {
        let shutdown = async {
            self.stop.cancelled().await;
            tokio::time::sleep_until(*self.stopping_since.get_or_init(Instant::now) + patience)
                .await;
        };
        tokio::select! {
            biased;
            done = work => Some(done),
            () = self.cancelled() => None,
            () = shutdown => None,
        }
    }

    async fn cancelled(&self) {
        let mut notifications = self.notifications.resubscribe();
        let mut is_notified = !self.notifications.is_empty();
        while !(is_notified && self.has_cancel().await) {
            is_notified = notifications
                .recv()
                .await
                .map_or(true, |run| run == self.run);
        }
    }

    async fn has_cancel(&self) -> bool {
        let inbox = self.store.inbox(self.run).await.unwrap_or_default();
        inbox
            .iter()
            .any(|post| matches!(post.parse(), Ok(Post::Cancel(_))))
    }
}
