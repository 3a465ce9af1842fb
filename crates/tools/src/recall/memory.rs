//! Memories as they are stored, and as the operator sees and erases them.

use std::cmp::Reverse;

use aws_lc_rs::digest::{SHA256, digest};
use jiff::Timestamp;
use nightdesk_core::id::RunId;
use nightdesk_core::keys;
use nightdesk_core::run::Owner;
use nightdesk_core::sender::SenderName;
use nightdesk_core::store::{Commit, Key, Op, StoreError};
use nightdesk_host::store::Store;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::author::{self, Standing};

const MAX_LISTED: usize = 1_000_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Memory {
    pub id: String,
    pub agent: String,
    /// The one correspondent whose runs see it.
    pub sender: Option<String>,
    /// The thread in which it came up. With no sender, that thread's runs see it; with neither,
    /// all of the agent's runs do.
    #[serde(default)]
    #[schemars(with = "Option<String>")]
    pub thread: Option<Key>,
    pub text: String,
    /// The run that wrote it had read a stranger's text.
    pub untrusted: bool,
    #[schemars(with = "String")]
    pub run: RunId,
    #[schemars(with = "String")]
    pub time: Timestamp,
    /// The run that wrote it has failed or was cancelled. Only a listing says so.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_from_failed_run: bool,
}

impl Memory {
    pub fn owner(&self) -> Owner {
        Owner {
            sender: self.sender.clone(),
            thread: self.thread.clone(),
        }
    }
}

/// Newest first. A sender is named in full, as `mail:ann@example.com`, or without the service.
pub async fn list(
    store: &dyn Store,
    agent: Option<&str>,
    sender: Option<&str>,
) -> Result<Vec<Memory>, StoreError> {
    let mut memories = under(store, &agent.into_iter().fold(keys::memories(), Key::and)).await?;
    if let Some(wanted) = sender {
        let is_theirs = |sender: &String| SenderName(wanted).names(sender);
        memories.retain(|memory| memory.sender.as_ref().is_some_and(is_theirs));
    }
    for memory in &mut memories {
        memory.is_from_failed_run = author::standing(store, memory.run).await? == Standing::Failed;
    }
    Ok(memories)
}

pub async fn find(store: &(dyn Store + 'static), id: &str) -> Result<Option<Memory>, StoreError> {
    match store.document::<Key>(&keys::memory_id(id.trim())).await? {
        Some(key) => store.document(&key).await,
        None => Ok(None),
    }
}

/// Says whether there was such a memory.
pub async fn forget(store: &dyn Store, id: &str) -> Result<bool, StoreError> {
    let pointer = keys::memory_id(id.trim());
    let Some(key) = store
        .get(std::slice::from_ref(&pointer))
        .await?
        .pop()
        .flatten()
    else {
        return Ok(false);
    };
    store
        .commit(Commit::of([Op::Delete(key.parse()?), Op::Delete(pointer)]))
        .await?;
    Ok(true)
}

/// The memories of one owner: a sender, a thread, or the agent itself.
pub(super) struct MemoryGroup(Key);

impl MemoryGroup {
    pub fn new(agent: &str, owner: &Owner) -> Self {
        let agent = keys::memories().and(agent);
        Self(match (&owner.sender, &owner.thread) {
            (Some(sender), _) => agent.and("sender").and(sender),
            (None, Some(thread)) => agent.and("thread").and(thread),
            (None, None) => agent.and("own"),
        })
    }

    /// Newest first.
    pub async fn read(&self, store: &dyn Store) -> Result<Vec<Memory>, StoreError> {
        under(store, &self.0).await
    }

    /// The same text has the same id, so remembering it again adds nothing.
    pub fn id_of(&self, text: &str) -> String {
        let hash = digest(&SHA256, format!("{}{text}", self.0).as_bytes());
        hex::encode(&hash.as_ref()[..8])
    }

    pub fn put(&self, memory: &Memory) -> [Op; 2] {
        let key = self.0.clone().and(&memory.id);
        [
            Op::put(keys::memory_id(&memory.id), &key, None),
            Op::put(key, memory, None),
        ]
    }

    pub fn remove(&self, id: &str) -> [Op; 2] {
        [
            Op::Delete(keys::memory_id(id)),
            Op::Delete(self.0.clone().and(id)),
        ]
    }
}

async fn under(store: &dyn Store, prefix: &Key) -> Result<Vec<Memory>, StoreError> {
    let stored = store.scan(prefix, MAX_LISTED).await?;
    let mut memories = stored
        .iter()
        .map(|(_, json)| json.parse())
        .collect::<Result<Vec<Memory>, _>>()?;
    memories.sort_by_key(|memory| Reverse(memory.time));
    Ok(memories)
}
