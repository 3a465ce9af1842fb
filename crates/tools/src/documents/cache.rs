//! Keeps what was parsed lately, so that a document is parsed once however many pages are read.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::OnceCell;

/// The newest value is kept even if it is larger.
const MAX_BYTES: usize = 128 << 20;
const MAX_ENTRIES: usize = 256;
/// An idle daemon should hold no documents.
const KEPT_FOR: Duration = Duration::from_mins(30);

/// A digest of the file.
pub type Key = Vec<u8>;
/// A value and its size. Those who ask while it is being made wait for it.
pub type Slot<T> = Arc<OnceCell<(T, usize)>>;

/// The one that was used last comes last.
pub struct Cache<T>(Mutex<Vec<(Key, Slot<T>)>>);

impl<T: Send + Sync> Cache<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    pub fn slot(&'static self, key: Key) -> Slot<T> {
        let mut entries = self.entries();
        let slot = match entries.iter().position(|(known, _)| *known == key) {
            Some(at) => entries.remove(at).1,
            None => self.expiring_slot(),
        };
        entries.push((key, slot.clone()));
        slot
    }

    /// Drops the oldest values until the rest fit.
    pub fn trim(&self) {
        let mut entries = self.entries();
        let size = |(_, slot): &(Key, Slot<T>)| slot.get().map_or(0, |(_, bytes)| *bytes);
        let mut bytes: usize = entries.iter().map(size).sum();
        while entries.len() > MAX_ENTRIES || (bytes > MAX_BYTES && entries.len() > 1) {
            bytes = bytes.saturating_sub(size(&entries.remove(0)));
        }
    }

    fn expiring_slot(&'static self) -> Slot<T> {
        let slot = Slot::default();
        let expiring = Arc::downgrade(&slot);
        tokio::spawn(async move {
            tokio::time::sleep(KEPT_FOR).await;
            self.entries()
                .retain(|(_, slot)| Arc::as_ptr(slot) != expiring.as_ptr());
        });
        slot
    }

    fn entries(&self) -> MutexGuard<'_, Vec<(Key, Slot<T>)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
