//! Which failed webhook deliveries to ask for again, and when to give one up.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

/// With the waits below, the tries span about nine hours.
const MAX_TRIES: u32 = 12;
const FIRST_WAIT: SignedDuration = SignedDuration::from_mins(4);
const LONGEST_WAIT: SignedDuration = SignedDuration::from_hours(1);

/// What one look through the deliveries came to.
#[derive(Debug, Default)]
pub struct Sweep {
    pub asked: usize,
    /// What will not be tried again, for the operator.
    pub lost: Vec<String>,
    /// Set if a list could not be read for now, so that the next look must start as early.
    pub outage: Option<String>,
}

/// One try of the forge's at one delivery.
#[derive(Deserialize)]
pub struct Attempt {
    pub id: u64,
    /// The same for every attempt at one delivery.
    pub guid: String,
    pub delivered_at: Timestamp,
    /// Zero if there was no answer.
    pub status_code: u16,
}

/// The deliveries that have not arrived, by webhook and `guid`. It is kept between sweeps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct MissingDeliveries(BTreeMap<String, BTreeMap<String, Missing>>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Missing {
    /// The first attempt that was seen to fail.
    attempt: u64,
    failed_at: Timestamp,
    tries: u32,
    next_try: Timestamp,
}

impl MissingDeliveries {
    pub(crate) fn keep_webhooks(&mut self, is_known: impl Fn(&str) -> bool) {
        self.0.retain(|webhook, _| is_known(webhook));
    }

    /// Takes in the latest attempts, and gives up the deliveries that are out of tries.
    pub(crate) fn update(
        &mut self,
        webhook: &str,
        newest_first: &[Attempt],
        now: Timestamp,
    ) -> Vec<String> {
        let missing = self.0.entry(webhook.to_owned()).or_default();
        let (arrived, failed): (Vec<_>, Vec<_>) = (newest_first.iter().rev())
            .partition(|attempt| (200..300).contains(&attempt.status_code));
        for attempt in failed {
            missing.entry(attempt.guid.clone()).or_insert(Missing {
                attempt: attempt.id,
                failed_at: attempt.delivered_at,
                tries: 0,
                next_try: now,
            });
        }
        for attempt in arrived {
            missing.remove(&attempt.guid);
        }
        let spent = missing.extract_if(.., |_, it| it.tries >= MAX_TRIES && it.next_try <= now);
        spent.map(|(guid, _)| guid).collect()
    }

    /// The attempt's id and the `guid` of each that is to be asked for now, oldest first.
    pub(crate) fn due(&self, webhook: &str, now: Timestamp) -> Vec<(u64, String)> {
        let all = self.0.get(webhook).into_iter().flatten();
        let mut due: Vec<_> = all.filter(|(_, it)| it.next_try <= now).collect();
        due.sort_by_key(|(_, it)| (it.failed_at, it.attempt));
        let named = due.into_iter().map(|(guid, it)| (it.attempt, guid.clone()));
        named.collect()
    }

    pub(crate) fn note_try(&mut self, webhook: &str, guid: &str, now: Timestamp) {
        if let Some(missing) = self.0.get_mut(webhook).and_then(|all| all.get_mut(guid)) {
            let wait = FIRST_WAIT * (1 << missing.tries.min(MAX_TRIES));
            missing.next_try = now + wait.min(LONGEST_WAIT);
            missing.tries += 1;
        }
    }

    /// For one that the forge will not repeat.
    pub(crate) fn give_up(&mut self, webhook: &str, guid: &str) {
        self.0.get_mut(webhook).map(|all| all.remove(guid));
    }
}
