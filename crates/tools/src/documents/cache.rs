//! Keeps what was parsed lately, so that a document is parsed once however many pages are read.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use nightdesk_host::task;
use tokio::sync::OnceCell;

/// The newest value is kept even if it is larger.
const MAX_BYTES: usize = 128 << 20;
const MAX_ENTRIES: usize = 256;
/// An idle daemon should hold no documents.
const KEPT_FOR: Duration = Duration::from_mins(30);

/// A digest of the file.
pub type Key = Vec<u8>;
/// A value and its size. Those who ask while it is being made wait for it.
pub type Entry<T> = Arc<OnceCell<(T, usize)>>;

/// The one that was used last comes last.
pub struct Cache<T>(Mutex<Vec<(Key, Entry<T>)>>);

impl<T: Send + Sync> Cache<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    pub fn entry(&'static self, key: Key) -> Entry<T> {
        let mut entries = self.entries();
        let entry = match entries.iter().position(|(known, _)| *known == key) {
            Some(at) => entries.remove(at).1,
            None => self.expiring_entry(),
        };
        entries.push((key, entry.clone()));
        entry
    }

    /// Drops the oldest values until the rest fit.
    pub fn trim(&self) {
        let mut entries = self.entries();
        let size = |(_, entry): &(Key, Entry<T>)| entry.get().map_or(0, |(_, bytes)| *bytes);
        let mut bytes: usize = entries.iter().map(size).sum();
        while entries.len() > MAX_ENTRIES || (bytes > MAX_BYTES && entries.len() > 1) {
            bytes = bytes.saturating_sub(size(&entries.remove(0)));
        }
    }

    fn expiring_entry(&'static self) -> Entry<T> {
        let entry = Entry::default();
        let expiring = Arc::downgrade(&entry);
        task::spawn(async move {
            tokio::time::sleep(KEPT_FOR).await;
            self.entries()
                .retain(|(_, entry)| Arc::as_ptr(entry) != expiring.as_ptr());
        });
        entry
    }

    fn entries(&self) -> MutexGuard<'_, Vec<(Key, Entry<T>)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
