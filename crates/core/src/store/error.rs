//! Why the store refuses or fails.

use super::Key;
use crate::id::RunId;

/// After `Failing` a commit may or may not have been made; after any other, it has not.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum StoreError {
    #[error("the run has passed to another worker")]
    LeaseLost,
    #[error("the run has unread messages")]
    InboxNotEmpty,
    #[error("someone else changed {0}")]
    Conflict(Key),
    #[error("the limit on {0} is reached")]
    OverLimit(Key),
    #[error("there is no run {0}")]
    NoSuchRun(RunId),
    #[error("run {0} has ended")]
    Ended(RunId),
    #[error("run {0} has not ended")]
    NotEnded(RunId),
    #[error("a stored value cannot be read: {0}")]
    Unreadable(String),
    #[error("{0}")]
    Failing(String),
}

impl From<serde_json::Error> for StoreError {
    fn from(error: serde_json::Error) -> Self {
        Self::Unreadable(error.to_string())
    }
}
