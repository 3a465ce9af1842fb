//! How values are written in the tree, and read back.

use bytes::Bytes;
use nightdesk_core::id::RunId;
use nightdesk_core::store::{Delivery, DeliveryId, Json, Key, StoreError};
use nightdesk_host::store::SavedRun;
use serde::Serialize;

use super::keys;
use super::view::View;
use crate::stored::{Document, Result};

const NEVER: i64 = -1;

pub fn row(row: &impl Serialize) -> Bytes {
    let json = serde_json::to_vec(row).expect("rows have only text as map keys");
    json.into()
}

pub fn json(json: &Json) -> Bytes {
    Bytes::copy_from_slice(json.as_str().as_bytes())
}

/// The expiry, then the text.
pub fn document(document: &Document) -> Bytes {
    let expires = document.expires.unwrap_or(NEVER).to_be_bytes();
    [&expires, document.value.as_str().as_bytes()]
        .concat()
        .into()
}

/// The length of the name, the name, then the content. The key may hold only the name's hash.
pub fn blob(name: &str, content: &[u8]) -> Bytes {
    let length = (name.len() as i64).to_be_bytes();
    [&length, name.as_bytes(), content].concat().into()
}

fn cut_short() -> StoreError {
    StoreError::Unreadable("it is cut short".to_owned())
}

fn split_number(mut value: Bytes) -> Result<(i64, Bytes)> {
    let number = bytes::Buf::try_get_i64(&mut value).map_err(|_| cut_short())?;
    Ok((number, value))
}

impl View<'_> {
    pub fn run(&self, id: RunId) -> Result<Option<SavedRun>> {
        self.parsed(&keys::of_run(keys::RUN, id))
    }

    pub fn delivery(&self, id: &DeliveryId) -> Result<Option<Delivery>> {
        self.parsed(&keys::delivery(id))
    }

    pub fn document(&self, key: &Key) -> Result<Option<Document>> {
        let Some(value) = self.get(&keys::document(key))? else {
            return Ok(None);
        };
        let (expires, text) = split_number(value)?;
        Ok(Some(Document {
            value: serde_json::from_slice(&text)?,
            expires: (expires != NEVER).then_some(expires),
        }))
    }

    pub fn blob(&self, key: &[u8]) -> Result<Option<(String, Bytes)>> {
        let Some(value) = self.get(key)? else {
            return Ok(None);
        };
        let (length, rest) = split_number(value)?;
        let name = rest.get(..length as usize).ok_or_else(cut_short)?;
        Ok(Some((keys::text(name), rest.slice(name.len()..))))
    }
}
