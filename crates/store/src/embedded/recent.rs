//! Documents that were read lately. Each step looks at the same few, such as the pauses, and
//! would otherwise wait for the store's thread, which is mostly in a sync.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use nightdesk_core::store::{Json, Key};

use crate::stored::Document;

const MAX_KEYS: usize = 512;
const MAX_BYTES: usize = 1024;

/// Only the store's thread changes it. It has nothing that is not synced, nor out of date.
#[derive(Default)]
pub struct Recent(Mutex<HashMap<Key, Option<Document>>>);

impl Recent {
    /// `None` unless all are known.
    pub fn get(&self, keys: &[Key], now: Timestamp) -> Option<Vec<Option<Json>>> {
        let known = self.lock();
        let live = |key| {
            let document = known.get(key)?.as_ref().filter(|it| it.is_live(now));
            Some(document.map(|it| it.value.clone()))
        };
        keys.iter().map(live).collect()
    }

    pub fn remember(&self, key: &Key, document: Option<&Document>) {
        if document.is_none_or(|it| it.value.as_str().len() <= MAX_BYTES) {
            let mut known = self.lock();
            if known.len() == MAX_KEYS {
                known.clear();
            }
            known.insert(key.clone(), document.cloned());
        }
    }

    pub fn forget(&self, key: &Key) {
        self.lock().remove(key);
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<Key, Option<Document>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
