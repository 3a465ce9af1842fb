//! Shapes that both back ends store.

use jiff::Timestamp;
use nightdesk_core::store::{Holder, Json, Key, Op, Status, StoreError, upgrade_mark};
use nightdesk_host::store::Item;

pub(super) type Result<T, E = StoreError> = std::result::Result<T, E>;

/// The most waiting runs that one claim wakes. Waking them notifies the workers, whose next claim
/// wakes more.
pub(super) const WAKE_BATCH: usize = 500;
/// The most things of each kind that one call of `prune` removes.
pub(super) const PRUNE_BATCH: usize = 200;

/// A hold that has run out. It makes the next `prune` check whether anything else keeps the blobs.
pub(super) const EXPIRED: Holder = Holder::Until(Timestamp::UNIX_EPOCH);

/// Nanoseconds since 1970. A time after the year 2262 counts as that year.
pub(super) fn nanos(time: Timestamp) -> i64 {
    time.as_nanosecond().clamp(0, i64::MAX.into()) as i64
}

pub(super) fn from_nanos(nanos: i64) -> Timestamp {
    Timestamp::from_nanosecond(nanos.into()).expect("a timestamp spans more than 64 bits do")
}

/// Says that the store has data of an older format, which the daemon must convert.
pub(super) fn mark_for_upgrade() -> Op {
    Op::put(upgrade_mark(), &serde_json::Map::new(), None)
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Document {
    pub value: Json,
    pub expires: Option<i64>,
}

impl Document {
    pub fn new(value: Json, expires: Option<Timestamp>) -> Self {
        Self {
            value,
            expires: expires.map(nanos),
        }
    }

    pub fn is_live(&self, now: Timestamp) -> bool {
        self.expires.is_none_or(|expires| nanos(now) < expires)
    }

    pub fn exported(self, key: Key) -> Item {
        Item::Document {
            key,
            value: self.value,
            expires: self.expires.map(from_nanos),
        }
    }
}

/// Runs are listed and counted by this and their trigger, so a run changes lists only when it ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum StatusGroup {
    Unfinished,
    Ended(Status),
}

impl StatusGroup {
    const UNFINISHED: &str = "unfinished";

    pub fn of(status: Status) -> Self {
        if status.has_ended() {
            Self::Ended(status)
        } else {
            Self::Unfinished
        }
    }

    pub fn named(name: &str) -> Self {
        name.parse().map_or(Self::Unfinished, Self::Ended)
    }

    pub fn name(self) -> String {
        match self {
            Self::Unfinished => Self::UNFINISHED.to_owned(),
            Self::Ended(status) => status.to_string(),
        }
    }
}
