//! Choosing a back end, and saying why it cannot be opened.

use std::path::PathBuf;
use std::sync::Arc;

use nightdesk_core::store::StoreError;
use nightdesk_host::clock::Clock;
use nightdesk_host::store::Store;

use crate::backup;
use crate::embedded::Embedded;
use crate::postgres::Postgres;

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

#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    #[error("another nightdesk process has the store open; stop it, or use another `data_dir`")]
    InUse,
    #[error(
        "the store has format {found}, and this nightdesk reads formats up to {known}; \
         run the newer nightdesk, or restore an older backup into an empty store"
    )]
    Newer { found: u32, known: u32 },
    #[error(
        "the database must go from format {found} to {known}, which the nodes that are running \
         cannot read; stop them all, then start this nightdesk"
    )]
    OlderNodes { found: u32, known: u32 },
    #[error(
        "the store in {} is damaged: {cause}; move the folder aside, then run \
         `nightdesk restore FILE`, or start with an empty store",
        folder.display()
    )]
    Damaged { folder: PathBuf, cause: String },
    #[error(
        "cannot open the store in {}: {cause}; check the folder's owner and the disk's free space",
        folder.display()
    )]
    Folder {
        folder: PathBuf,
        cause: std::io::Error,
    },
    #[error("cannot use the database: {0}; check `database` in the config, and the server")]
    Database(String),
    #[error(
        "a restore or migration into this store has not finished; if it was cut short, remove the \
         folder `store` in `data_dir` (on PostgreSQL: `DROP SCHEMA nightdesk CASCADE`) and do it again"
    )]
    HalfFilled,
    #[error(
        "the store has moved to the PostgreSQL database {place}; set `database` under [daemon]. \
         To come back, make a backup of the database and restore it into an empty folder. To use \
         the store as it was at the move, and so do again what was done since, delete {}",
        mark.display()
    )]
    Moved { place: String, mark: PathBuf },
    #[error(transparent)]
    Unreadable(StoreError),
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
