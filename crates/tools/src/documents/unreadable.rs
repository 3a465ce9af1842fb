//! Why a file cannot be read.

use serde::{Deserialize, Serialize};

/// Each reads as a clause after "Cannot read FILE:".
#[derive(Clone, Debug, Serialize, Deserialize, thiserror::Error)]
pub enum Unreadable {
    #[error("it is {0}, which cannot be read")]
    Unsupported(String),
    #[error("it is {found}, which cannot be read; a copy saved as {wanted} can be")]
    Convertible { found: String, wanted: String },
    #[error("it is protected by a password; a copy without one can be read")]
    Password,
    #[error("it is damaged ({0})")]
    Damaged(String),
    /// With what it has too much of, such as "2000 pages".
    #[error("it is past the limit of {0}")]
    PastLimit(String),
    #[error("its reader could not be run ({0})")]
    NoReader(String),
    #[error("all {} document parsers are in use", super::limits::PROCESSES)]
    Busy,
}

impl Unreadable {
    pub fn convertible(found: &str, wanted: &str) -> Self {
        let (found, wanted) = (found.to_owned(), wanted.to_owned());
        Self::Convertible { found, wanted }
    }

    /// Passes if `count` is within `limit`.
    pub fn past(limit: usize, unit: &str, count: usize) -> Result<(), Self> {
        match count <= limit {
            true => Ok(()),
            false => Err(Self::PastLimit(format!("{limit} {unit}"))),
        }
    }

    pub fn past_bytes(limit: usize, of: &str, bytes: usize) -> Result<(), Self> {
        Self::past(limit >> 20, &format!("MiB {of}"), bytes.div_ceil(1 << 20))
    }
}
