//! What comes of asking a model.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Turn;
use crate::usage::Usage;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ToolUse {
    Allowed,
    /// The tools are still described, which keeps the provider's cache and the history valid.
    Forbidden,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Reply {
    pub turn: Turn,
    pub stop: Stop,
    /// Priced. `None` if the provider gave no counts.
    pub usage: Option<Usage>,
    /// A tool that the provider runs brought in text from the web.
    pub read_web: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stop {
    /// It said all that it meant to, with or without calls.
    Complete,
    /// The output limit cut it off.
    Length,
    /// The model or a filter refused; the turn's text says why, if anything does.
    Refusal,
    /// The provider wants the same conversation again, with this turn at its end.
    Paused,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum ModelError {
    /// The provider did no work: a rate limit, overload, a 5xx, or no connection.
    #[error("{message}")]
    Unavailable {
        message: String,
        retry_after: Option<Duration>,
    },
    /// The reply was lost on its way, and may have been billed: a time-out or a cut stream.
    #[error("{0}")]
    Interrupted(String),
    /// No request can succeed until a person mends the key, the bill or the model's name.
    #[error("{0}")]
    Account(String),
    #[error("{0}")]
    TooLong(String),
    /// This request will never succeed.
    #[error("{0}")]
    Rejected(String),
}

impl ModelError {
    /// The least pause that the provider asks for.
    pub fn retry_after(&self) -> Duration {
        match self {
            Self::Unavailable { retry_after, .. } => retry_after.unwrap_or_default(),
            _ => Duration::ZERO,
        }
    }
}
