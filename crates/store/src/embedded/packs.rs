//! A journal in the tree. The records that a run has added between two checkpoints are one value,
//! under the key of the first, as they compress well together and each row costs sled time.

use std::ops::Range;

use bytes::Bytes;
use nightdesk_core::id::RunId;
use nightdesk_core::store::{Json, StoreError};

use super::keys::{self, RECORD};
use super::log::Write;
use super::view::{Overlay, View, failing};
use crate::stored::Result;

/// JSON text cannot hold this byte.
const SEPARATOR: u8 = 0x1e;
/// Reading one record reads its whole pack.
const MAX_BYTES: usize = 64 << 10;

/// Joins neighbouring records, each of which is a write of its own.
pub fn join(writes: &mut Overlay, db: &sled::Db) -> Result<()> {
    let singles = writes.extract_if(keys::under(&[RECORD]), |_, record| record.is_some());
    let mut singles = Vec::from_iter(singles).into_iter().peekable();
    while let Some((first, record)) = singles.next() {
        let (mut pack, mut last) = (record.unwrap_or_default().to_vec(), first.clone());
        while let Some((key, Some(record))) = singles.next_if(|(key, record)| {
            follows(&last, key) && pack.len() + record.as_ref().map_or(0, Bytes::len) < MAX_BYTES
        }) {
            pack.push(SEPARATOR);
            pack.extend_from_slice(&record);
            last = key;
        }
        // A journal that is written anew may have had other packs here.
        for replaced in db.range(&first[..]..=&last[..]).keys() {
            writes.insert(replaced.map_err(failing)?.to_vec(), None);
        }
        writes.insert(first, Some(pack.into()));
    }
    Ok(())
}

fn follows(key: &[u8], next: &[u8]) -> bool {
    keys::first_run(key) == keys::first_run(next)
        && keys::last_index(key) + 1 == keys::last_index(next)
}

impl View<'_> {
    /// The records under this key, each with its index.
    pub fn pack(&self, key: &[u8]) -> Result<Vec<(u32, Json)>> {
        let missing = || StoreError::Unreadable("a record of the journal is missing".to_owned());
        let pack = self.get(key)?.ok_or_else(missing)?;
        let texts = str::from_utf8(&pack).map_err(|it| StoreError::Unreadable(it.to_string()))?;
        (keys::last_index(key)..=u32::MAX)
            .zip(texts.split(char::from(SEPARATOR)))
            .map(|(index, text)| Ok((index, serde_json::from_str(text)?)))
            .collect()
    }

    /// `indexes` must reach to the journal's end.
    pub fn records(&self, run: RunId, indexes: Range<u32>) -> Result<Vec<Json>> {
        let key = |index| keys::numbered(RECORD, run, index);
        let (mut records, mut next) = (Vec::new(), indexes.start);
        if next > 0 && next < indexes.end {
            let holder = self.last(key(0)..key(next + 1), 1)?;
            next = holder.first().map_or(next, |key| keys::last_index(key));
        }
        while next < indexes.end {
            for (index, record) in self.pack(&key(next))? {
                records.extend(indexes.contains(&index).then_some(record));
                next = index + 1;
            }
        }
        Ok(records)
    }

    /// Writes that give each record its own key again, so that one of them can be replaced.
    pub fn unpacked(&self, run: RunId, length: u32) -> Result<Vec<Write>> {
        let write = |(index, record): (u32, Json)| {
            let text = Bytes::from(record.as_str().to_owned());
            (keys::numbered(RECORD, run, index), Some(text))
        };
        Ok((0..)
            .zip(self.records(run, 0..length)?)
            .map(write)
            .collect())
    }
}
