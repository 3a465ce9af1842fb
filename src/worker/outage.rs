//! Pauses a model that keeps failing, so that a backlog does not hammer it. One call at a time
//! finds out whether it is back.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use jiff::Timestamp;

const LONGEST_PROBE_GAP: Duration = Duration::from_secs(30);
const ROUNDS_BEFORE_PAUSE: u32 = 2;
const ROUNDS_BEFORE_ALERT: u32 = 4;

/// `None` for a model that is known to be well.
#[derive(Default)]
pub struct Outages(Mutex<HashMap<String, Option<Outage>>>);

#[derive(Clone, Debug)]
pub struct Outage {
    pub since: Timestamp,
    pub error: String,
    pub probe_at: Timestamp,
    /// Calls that were under way together and failed together are one round.
    rounds: u32,
    failed_at: Timestamp,
}

pub(super) struct Failure {
    pub began: Timestamp,
    pub error: String,
    pub retry_after: Option<Duration>,
    pub needs_person: bool,
}

impl Outage {
    pub fn is_paused(&self) -> bool {
        self.rounds >= ROUNDS_BEFORE_PAUSE
    }

    pub(super) fn is_lasting(&self) -> bool {
        self.rounds >= ROUNDS_BEFORE_ALERT
    }

    fn gap(&self) -> Duration {
        Duration::from_secs(1 << self.rounds.saturating_sub(1).min(5)).min(LONGEST_PROBE_GAP)
    }
}

impl Outages {
    /// Refuses while the model is paused, but for a probe now and then.
    pub(super) fn admit(&self, model: &str, now: Timestamp) -> Result<(), Outage> {
        match self
            .known()
            .get_mut(model)
            .and_then(Option::as_mut)
            .filter(|outage| outage.is_paused())
        {
            Some(outage) if now < outage.probe_at => Err(outage.clone()),
            Some(outage) => {
                outage.probe_at = now + outage.gap();
                Ok(())
            }
            None => Ok(()),
        }
    }

    pub(super) fn failed(&self, model: &str, failure: &Failure, now: Timestamp) -> Outage {
        let mut known = self.known();
        let outage = known
            .entry(model.to_owned())
            .or_default()
            .get_or_insert(Outage {
                since: now,
                error: String::new(),
                probe_at: now,
                rounds: 0,
                failed_at: failure.began,
            });
        outage.rounds += u32::from(failure.began >= outage.failed_at);
        if failure.needs_person {
            outage.rounds = outage.rounds.max(ROUNDS_BEFORE_ALERT + 2);
        }
        outage.error.clone_from(&failure.error);
        outage.failed_at = now;
        outage.probe_at = now + outage.gap().max(failure.retry_after.unwrap_or_default());
        outage.clone()
    }

    /// True unless it was known to be well already.
    pub(super) fn worked(&self, model: &str) -> bool {
        !matches!(self.known().insert(model.to_owned(), None), Some(None))
    }

    pub fn paused(&self, model: &str) -> Option<Outage> {
        self.known().get(model)?.clone().filter(Outage::is_paused)
    }

    /// After a reload, which may have mended a key.
    pub fn forget(&self) {
        self.known().clear();
    }

    fn known(&self) -> MutexGuard<'_, HashMap<String, Option<Outage>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
