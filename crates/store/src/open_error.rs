//! Why a store cannot be opened, and what to do about it.

use std::path::PathBuf;

use nightdesk_core::store::StoreError;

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
