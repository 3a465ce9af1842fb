//! What an edge keeps between starts, as documents in the store.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use nightdesk_core::keys;
use nightdesk_core::store::{Commit, Json, Op, StoreError};
use nightdesk_host::clock::Clock;
use nightdesk_host::environment::Vault;
use nightdesk_host::store::Store;

/// The default has no store behind it: it is empty, and takes nothing.
#[derive(Default)]
pub struct StoreVault {
    store: Option<Arc<dyn Store>>,
    expiry: Option<(Duration, Arc<dyn Clock>)>,
}

impl StoreVault {
    pub fn on(store: Arc<dyn Store>) -> Self {
        Self {
            store: Some(store),
            expiry: None,
        }
    }

    /// Each value lasts this long from when it was last saved.
    #[must_use]
    pub fn expiring(self, after: Duration, clock: Arc<dyn Clock>) -> Self {
        Self {
            expiry: Some((after, clock)),
            ..self
        }
    }

    fn store(&self) -> Result<&dyn Store> {
        self.store.as_deref().context("the store is not open")
    }

    fn put(&self, name: &str, value: &str) -> Op {
        let expires = (self.expiry.as_ref()).map(|(after, clock)| clock.now() + *after);
        Op::put(keys::vault(name), &value, expires)
    }
}

#[async_trait]
impl Vault for StoreVault {
    async fn load(&self, name: &str) -> Result<Option<String>> {
        match &self.store {
            Some(store) => Ok(store.document(&keys::vault(name)).await?),
            None => Ok(None),
        }
    }

    async fn save(&self, name: &str, value: &str) -> Result<()> {
        let commit = Commit::of([self.put(name, value)]);
        Ok(self.store()?.commit(commit).await?)
    }

    async fn replace(&self, name: &str, old: Option<&str>, new: &str) -> Result<bool> {
        let expect = Op::Expect {
            key: keys::vault(name),
            value: old.as_ref().map(Json::of),
        };
        let commit = Commit::of([expect, self.put(name, new)]);
        match self.store()?.commit(commit).await {
            Ok(()) => Ok(true),
            Err(StoreError::Conflict(_)) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }
}
