//! Ids of runs, and where new ones come from.

use std::fmt;
use std::str::FromStr;
use std::sync::{Mutex, PoisonError};

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use ulid::Ulid;

/// A ULID: later runs sort after earlier ones, as numbers and as text.
#[derive(
    Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[schemars(with = "String")]
#[serde(try_from = "String", into = "String")]
pub struct RunId(pub u128);

impl RunId {
    /// When it was made.
    pub fn time(self) -> Timestamp {
        Timestamp::from_millisecond(Ulid::from(self.0).timestamp_ms() as i64)
            .unwrap_or(Timestamp::MAX)
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Ulid::from(self.0).fmt(f)
    }
}

impl fmt::Debug for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for RunId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Ulid::from_string(text.trim())
            .map(|ulid| Self(ulid.into()))
            .map_err(|_| format!("`{text}` is not a run id; `nightdesk runs list` shows them"))
    }
}

impl TryFrom<String> for RunId {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<RunId> for String {
    fn from(id: RunId) -> Self {
        id.to_string()
    }
}

/// The daemon's one source of ids and jitter. It is passed in, so that a test can seed it.
pub struct Ids(Mutex<(fastrand::Rng, u128)>);

impl Ids {
    pub fn seeded(seed: u64) -> Self {
        Self(Mutex::new((fastrand::Rng::with_seed(seed), 0)))
    }

    /// Greater than every id given before, even if the clock has stepped back.
    pub fn next(&self, now: Timestamp) -> RunId {
        let (rng, last) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let millis = now.as_millisecond().unsigned_abs();
        let fresh = u128::from(Ulid::from_parts(millis, rng.u128(..)));
        *last = fresh.max(*last + u128::from(rng.u32(1..)));
        RunId(*last)
    }

    /// A factor near one, so that retries which began together drift apart.
    pub fn jitter(&self) -> f64 {
        let (rng, _) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        1.0 + rng.f64() * 0.2
    }
}
