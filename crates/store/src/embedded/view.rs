//! Reads the tree as a map of values of any size, under writes that it does not have yet.

use std::collections::BTreeMap;
use std::ops::Range;

use bytes::Bytes;
use nightdesk_core::store::StoreError;
use serde::de::DeserializeOwned;

use super::large::LargeValues;
use super::{chunks, keys};
use crate::stored::Result;

/// Values that stand in for the stored ones; `None` hides one.
pub type Overlay = BTreeMap<Vec<u8>, Option<Bytes>>;

pub fn failing(error: impl Into<sled::Error>) -> StoreError {
    StoreError::Failing(format!("cannot read the store: {}", error.into()))
}

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub db: &'a sled::Db,
    pub large: &'a LargeValues,
    pub overlay: &'a Overlay,
}

impl View<'_> {
    pub fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        if let Some(value) = self.overlay.get(key) {
            return Ok(value.clone());
        }
        let Some(row) = self.db.get(key).map_err(failing)? else {
            return Ok(None);
        };
        if let Some(file) = chunks::reference(&row)? {
            return Ok(Some(self.large.read(&file)?.into()));
        }
        let chunk = |number| self.db.get(keys::chunk(key, number)).map_err(failing);
        Ok(Some(chunks::join(&row, chunk)?.into()))
    }

    pub fn parsed<T: DeserializeOwned>(&self, key: &[u8]) -> Result<Option<T>> {
        let value = self.get(key)?;
        Ok(value
            .map(|json| serde_json::from_slice(&json))
            .transpose()?)
    }

    /// The lowest keys in the range, ascending.
    pub fn first(&self, range: Range<Vec<u8>>, limit: usize) -> Result<Vec<Vec<u8>>> {
        let mut keys = self.candidates(
            self.db.range(range.clone()).keys(),
            self.overlay.range(range),
            limit,
        )?;
        keys.sort();
        keys.truncate(limit);
        Ok(keys)
    }

    /// The highest keys in the range, descending.
    pub fn last(&self, range: Range<Vec<u8>>, limit: usize) -> Result<Vec<Vec<u8>>> {
        let mut keys = self.candidates(
            self.db.range(range.clone()).keys().rev(),
            self.overlay.range(range).rev(),
            limit,
        )?;
        keys.sort_by(|a, b| b.cmp(a));
        keys.truncate(limit);
        Ok(keys)
    }

    pub fn all(&self, prefix: &[u8]) -> Result<Vec<Vec<u8>>> {
        self.first(keys::under(prefix), usize::MAX)
    }

    /// Calls `visit` with the range's keys, ascending, for as long as it returns true.
    pub fn walk(
        &self,
        mut range: Range<Vec<u8>>,
        mut visit: impl FnMut(&[u8]) -> Result<bool>,
    ) -> Result<()> {
        loop {
            let page = self.first(range.clone(), 64)?;
            for key in &page {
                if !visit(key)? {
                    return Ok(());
                }
            }
            match page.last() {
                Some(last) => range.start = successor(last),
                None => return Ok(()),
            }
        }
    }

    fn candidates<'o>(
        &self,
        stored: impl Iterator<Item = sled::Result<sled::IVec>>,
        overlaid: impl Iterator<Item = (&'o Vec<u8>, &'o Option<Bytes>)>,
        limit: usize,
    ) -> Result<Vec<Vec<u8>>> {
        let stored = stored
            .map(|key| Ok(key.map_err(failing)?.to_vec()))
            .filter(|key| !matches!(key, Ok(key) if self.overlay.contains_key(key)));
        let overlaid = overlaid.filter_map(|(key, value)| value.as_ref().map(|_| Ok(key.clone())));
        stored.take(limit).chain(overlaid.take(limit)).collect()
    }
}

/// The lowest key above `key`.
pub fn successor(key: &[u8]) -> Vec<u8> {
    [key, &[0]].concat()
}
