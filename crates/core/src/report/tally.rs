//! Each agent's counters for a day. They outlast its runs, and hold nothing of any sender.

use jiff::Timestamp;
use jiff::civil::Date;

use crate::budget::{self, day_of};
use crate::keys;
use crate::store::{Key, Op, Status};

#[derive(Clone, Copy, Debug)]
pub enum Tally {
    Ended(Status),
    Reviewed(Work, Review),
    /// Requests that are closed, and the seconds for which they were open.
    Waits,
    WaitedSeconds,
}

#[derive(Clone, Copy, Debug, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Work {
    Draft,
    Call,
}

#[derive(Clone, Copy, Debug, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Review {
    Unchanged,
    Changed,
    Refused,
    Expired,
}

impl Tally {
    pub fn key(self, day: Date, agent: &str) -> Key {
        let key = keys::tallies(day).and(agent);
        match self {
            Self::Ended(status) => key.and(status),
            Self::Reviewed(work, review) => key.and(work).and(review),
            Self::Waits => key.and("waits"),
            Self::WaitedSeconds => key.and("waited"),
        }
    }

    pub fn add(self, amount: i64, agent: &str, at: Timestamp) -> Op {
        budget::count(self.key(day_of(at), agent), amount, None, at)
    }
}
