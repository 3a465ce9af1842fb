//! Reading our types from a row's columns.

use bytes::Bytes;
use nightdesk_core::id::RunId;
use nightdesk_core::store::{Json, Key, StoreError};
use serde::de::DeserializeOwned;
use tokio_postgres::Row;

use crate::stored::{Document, Result};

pub fn saved<T: DeserializeOwned>(row: &Row) -> Result<T> {
    Ok(serde_json::from_str(row.get("saved"))?)
}

pub fn value(row: &Row) -> Result<Json> {
    Json::from_stored(row.get("value"))
}

pub fn run_id(row: &Row) -> Result<RunId> {
    row.get::<_, &str>(0)
        .parse()
        .map_err(StoreError::Unreadable)
}

pub fn document(row: &Row) -> Result<(Key, Document)> {
    let document = Document {
        value: value(row)?,
        expires: row.get("expires"),
    };
    Ok((Key::from_stored(row.get("key")), document))
}

pub fn blob(row: &Row) -> Result<(String, Bytes)> {
    let name = String::from_utf8_lossy(row.get("name")).into_owned();
    Ok((name, row.get::<_, Vec<u8>>("content").into()))
}

pub fn each<T>(rows: &[Row], read: impl Fn(&Row) -> Result<T>) -> Result<Vec<T>> {
    rows.iter().map(read).collect()
}

/// The number in an answer of one row and column.
pub fn number(rows: &[Row]) -> Option<i64> {
    rows.first()?.get(0)
}

pub fn limit(limit: usize) -> i64 {
    limit.try_into().unwrap_or(i64::MAX)
}
