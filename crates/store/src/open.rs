//! Choosing a back end.

use std::path::PathBuf;
use std::sync::Arc;

use nightdesk_host::clock::Clock;
use nightdesk_host::store::Store;

use crate::embedded::Embedded;
use crate::postgres::Postgres;
use crate::{OpenError, backup};

#[derive(Clone)]
pub enum Location {
    /// A sled store, which is created if the folder is missing or empty.
    Folder(PathBuf),
    /// The URL of a PostgreSQL database.
    Database(String),
}

/// A URL may hold a password, so it is never shown.
impl std::fmt::Debug for Location {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Folder(folder) => write!(f, "the store in {}", folder.display()),
            Self::Database(_) => f.write_str("the database"),
        }
    }
}

pub async fn open(location: &Location, clock: Arc<dyn Clock>) -> Result<Arc<dyn Store>, OpenError> {
    let store: Arc<dyn Store> = match location {
        Location::Folder(folder) => Arc::new(Embedded::open(folder, clock).await?),
        Location::Database(url) => Arc::new(Postgres::open(url, clock).await?),
    };
    let refusal = match store.raw_document(&backup::unfinished()).await {
        Ok(None) => return Ok(store),
        Ok(Some(_)) => OpenError::HalfFilled,
        Err(error) => OpenError::Unreadable(error),
    };
    store.close().await;
    Err(refusal)
}
