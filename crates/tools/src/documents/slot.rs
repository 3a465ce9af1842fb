//! The right to run one of the few parsers.

use std::time::Duration;

use nightdesk_core::tool::ToolError;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use super::limits;
use super::unreadable::Unreadable;

/// Most files take less than this, and putting a call off costs more.
const BRIEF: Duration = Duration::from_millis(250);

static SLOTS: Semaphore = Semaphore::const_new(limits::PROCESSES);

/// It is taken when the first file needs it, and then kept, so that a call with many files ends.
pub struct Slot {
    permit: Option<SemaphorePermit<'static>>,
    patience: Duration,
}

impl Slot {
    /// For work that cannot be put off.
    pub fn in_turn() -> Self {
        Self {
            permit: None,
            patience: Duration::MAX,
        }
    }

    /// For a call that is safe to make again. It meets [`Unreadable::Busy`] in place of a queue.
    pub fn if_free() -> Self {
        Self {
            permit: None,
            patience: BRIEF,
        }
    }

    /// Has the call's run wait, which costs it neither time nor a worker.
    pub fn put_off() -> ToolError {
        ToolError::Busy {
            why: Unreadable::Busy.to_string(),
            at_least: Duration::ZERO,
        }
    }

    pub(super) async fn take(&mut self) -> Result<(), Unreadable> {
        if self.permit.is_none() {
            let permit = timeout(self.patience, SLOTS.acquire()).await;
            self.permit = permit.map_err(|_| Unreadable::Busy)?.ok();
        }
        Ok(())
    }
}
