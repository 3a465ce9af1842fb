//! How a value of any size becomes rows: compressed, and cut into chunks.
//!
//! A value's own row has its first chunk, and then four bytes with the number of further chunks.
//! That of a [large](super::large) value has a reference to its file instead.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use lz4_flex::block;
use nightdesk_core::store::{Json, StoreError};

use super::large::{MAX_IN_TREE, Reference};
use crate::stored::Result;

/// sled never syncs the files in `blobs/`, where it puts a page of over 128 kB. A page holds up to
/// 17 rows.
const CHUNK_SIZE: usize = 4000;
/// Flags in the number of chunks.
const COMPRESSED: u32 = 1 << 31;
const IN_FILE: u32 = 1 << 30;
/// Smaller values gain nothing.
const WORTH_COMPRESSING: RangeInclusive<usize> = 128..=MAX_IN_TREE;
/// What most values have in common. It is part of the format: stored values refer to its bytes.
const DICTIONARY: &[u8] = include_bytes!("dictionary.txt");

/// The value's own row, and its further chunks.
pub fn cut(value: &[u8]) -> (Vec<u8>, Vec<Vec<u8>>) {
    let compressed = WORTH_COMPRESSING
        .contains(&value.len())
        .then(|| block::compress_prepend_size_with_dict(value, DICTIONARY))
        .filter(|compressed| compressed.len() < value.len());
    let flag = compressed.as_ref().map_or(0, |_| COMPRESSED);
    let value = compressed.map_or(Cow::from(value), Cow::from);
    let (first, rest) = value.split_at(value.len().min(CHUNK_SIZE));
    let further = Vec::from_iter(rest.chunks(CHUNK_SIZE).map(Vec::from));
    let count = further.len() as u32 | flag;
    ([first, &count.to_be_bytes()].concat(), further)
}

pub fn referring_to(file: &Reference) -> Vec<u8> {
    [Json::of(file).as_str().as_bytes(), &IN_FILE.to_be_bytes()].concat()
}

/// Gives back what [`referring_to`] was given, if the row is one of those.
pub fn reference(row: &[u8]) -> Result<Option<Reference>> {
    match split(row) {
        (json, IN_FILE) => Ok(Some(serde_json::from_slice(json)?)),
        _ => Ok(None),
    }
}

/// How many chunks follow a value's own row.
pub fn further(row: &[u8]) -> u32 {
    split(row).1 & !(COMPRESSED | IN_FILE)
}

/// Gives back what [`cut`] was given. `chunk` finds a further chunk by its number.
pub fn join<C: AsRef<[u8]>>(
    row: &[u8],
    chunk: impl Fn(u32) -> Result<Option<C>>,
) -> Result<Vec<u8>> {
    let unreadable = |why: &str| StoreError::Unreadable(why.to_owned());
    let (first, count) = split(row);
    let mut value = Vec::with_capacity(first.len() + further(row) as usize * CHUNK_SIZE);
    value.extend_from_slice(first);
    for number in 0..further(row) {
        let chunk = chunk(number)?.ok_or_else(|| unreadable("a part of it is missing"))?;
        value.extend_from_slice(chunk.as_ref());
    }
    if count & COMPRESSED == 0 {
        return Ok(value);
    }
    block::decompress_size_prepended_with_dict(&value, DICTIONARY)
        .map_err(|_| unreadable("it cannot be decompressed"))
}

fn split(row: &[u8]) -> (&[u8], u32) {
    let parts = row.split_last_chunk();
    parts.map_or((row, 0), |(first, count)| {
        (first, u32::from_be_bytes(*count))
    })
}
