//! What a node's workers take turns at, in memory.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use nightdesk_core::model_health::ModelHealth;
use tokio::sync::{Notify, OwnedRwLockReadGuard, OwnedRwLockWriteGuard, RwLock};

#[derive(Default)]
pub struct ModelSlots {
    health: Mutex<ModelHealth>,
    /// A model with a `concurrency` has room again.
    pub(super) freed: Notify,
}

impl ModelSlots {
    pub fn health(&self) -> MutexGuard<'_, ModelHealth> {
        self.health.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Gives its slot back when it is dropped, also after a panic.
pub(super) struct TakenSlot {
    pub slots: Arc<ModelSlots>,
    pub model: String,
    pub is_scarce: bool,
}

impl Drop for TakenSlot {
    fn drop(&mut self) {
        self.slots.health().release(&self.model);
        if self.is_scarce {
            self.slots.freed.notify_one();
        }
    }
}

/// Each run holds it to read. A run suspected of crashing the daemon holds it to write, and so runs alone.
pub(super) type IsolationLock = Arc<RwLock<()>>;

pub(super) enum Isolation {
    Shared { _guard: OwnedRwLockReadGuard<()> },
    Alone(OwnedRwLockWriteGuard<()>),
}
