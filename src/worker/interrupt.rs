//! Lets a cancel or a shutdown break into slow work.

use std::sync::OnceLock;
use std::time::Duration;

use nightdesk_core::id::RunId;
use nightdesk_core::run::Post;
use tokio::sync::broadcast::Receiver;
use tokio::sync::broadcast::error::TryRecvError;
use tokio::time::Instant;

use super::Crew;

/// How long work that can be done again may delay a shutdown.
pub const BRIEF: Duration = Duration::from_secs(3);

pub struct Interrupts {
    crew: Crew,
    run: RunId,
    notifications: Receiver<RunId>,
    stopping_since: OnceLock<Instant>,
}

impl Interrupts {
    pub fn new(crew: Crew, run: RunId) -> Self {
        Self {
            notifications: crew.desk.store.wakeups().inbox.subscribe(),
            crew,
            run,
            stopping_since: OnceLock::new(),
        }
    }

    /// Whether something may have reached the inbox since the last call.
    pub fn take_ring(&mut self) -> bool {
        let mut has_rung = false;
        loop {
            match self.notifications.try_recv() {
                Ok(run) => has_rung |= run == self.run,
                Err(TryRecvError::Lagged(_)) => has_rung = true,
                Err(_) => return has_rung,
            }
        }
    }

    /// `None` if the run is cancelled first, or the daemon has been stopping for `patience`.
    pub async fn race<T>(&self, patience: Duration, work: impl Future<Output = T>) -> Option<T> {
        let shutdown = async {
            self.crew.stop.cancelled().await;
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
        let mut has_rung = !self.notifications.is_empty();
        while !(has_rung && self.has_cancel().await) {
            has_rung = notifications
                .recv()
                .await
                .map_or(true, |run| run == self.run);
        }
    }

    async fn has_cancel(&self) -> bool {
        let inbox = self
            .crew
            .desk
            .store
            .inbox(self.run)
            .await
            .unwrap_or_default();
        inbox
            .iter()
            .any(|post| matches!(post.parse(), Ok(Post::Cancel(_))))
    }
}
