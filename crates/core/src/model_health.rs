//! What one node knows of its models: how many calls are under way, and which models are paused.
//!
//! A model that keeps failing is paused, so that a backlog does not hammer it. One call at a time
//! finds out whether it is back.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;

use crate::model::ModelError;

const LONGEST_PROBE_GAP: Duration = Duration::from_secs(30);
const ROUNDS_BEFORE_PAUSE: u32 = 2;
const ROUNDS_BEFORE_ALERT: u32 = 4;

/// It outlasts reloads, so a limit counts the calls that began under an earlier config.
#[derive(Debug, Default)]
pub struct ModelHealth {
    /// `None` for a model that is known to be well.
    outages: HashMap<String, Option<Outage>>,
    in_flight: HashMap<String, usize>,
}

/// What came of asking for room at a model or its fallbacks.
#[derive(Clone, Debug)]
pub enum Slot {
    /// It must be given back with [`ModelHealth::release`]. `fallback` says why the first was not asked.
    Taken {
        model: String,
        fallback: Option<String>,
    },
    /// This model is at its `concurrency`.
    Full(String),
    /// Every one of them is paused.
    Paused(Vec<Outage>),
}

/// What a call has shown about its model.
#[derive(Clone, Debug)]
pub enum Finding {
    Nothing,
    /// It works, which was not known.
    Works,
    Fails(Outage),
}

#[derive(Clone, Debug)]
pub struct Outage {
    pub since: Timestamp,
    pub error: String,
    pub probe_at: Timestamp,
    /// Calls that were under way together and failed together are one round.
    rounds: u32,
    failed_at: Timestamp,
}

impl Outage {
    pub fn is_paused(&self) -> bool {
        self.rounds >= ROUNDS_BEFORE_PAUSE
    }

    pub fn is_lasting(&self) -> bool {
        self.rounds >= ROUNDS_BEFORE_ALERT
    }

    fn gap(&self) -> Duration {
        Duration::from_secs(1 << self.rounds.saturating_sub(1).min(5)).min(LONGEST_PROBE_GAP)
    }
}

impl ModelHealth {
    /// `limit` gives a model's `concurrency`.
    pub fn take_slot(
        &mut self,
        chain: &[String],
        limit: impl Fn(&str) -> Option<usize>,
        now: Timestamp,
    ) -> Slot {
        let mut paused = Vec::new();
        for model in chain {
            if let Some(outage) = self.paused(model).filter(|outage| now < outage.probe_at) {
                paused.push(outage.clone());
                continue;
            }
            if self.room(model, limit(model)) == 0 {
                return Slot::Full(model.clone());
            }
            if let Some(Some(outage)) = self.outages.get_mut(model)
                && outage.is_paused()
            {
                outage.probe_at = now + outage.gap();
            }
            *self.in_flight.entry(model.clone()).or_default() += 1;
            let fallback = paused.first().map(|outage| outage.error.clone());
            return Slot::Taken {
                model: model.clone(),
                fallback,
            };
        }
        Slot::Paused(paused)
    }

    pub fn release(&mut self, model: &str) {
        if let Some(count) = self.in_flight.get_mut(model) {
            *count = count.saturating_sub(1);
        }
    }

    /// How many more calls may start.
    pub fn room(&self, model: &str, limit: Option<usize>) -> usize {
        let in_flight = self.in_flight.get(model).copied().unwrap_or(0);
        limit.map_or(usize::MAX, |limit| limit.saturating_sub(in_flight))
    }

    /// The model that a call would go to now.
    pub fn first_open<'a>(&self, chain: &'a [String], now: Timestamp) -> Option<&'a String> {
        chain.iter().find(|model| {
            self.paused(model)
                .is_none_or(|outage| now >= outage.probe_at)
        })
    }

    pub fn observe(
        &mut self,
        model: &str,
        error: Option<&ModelError>,
        began: Timestamp,
        now: Timestamp,
    ) -> Finding {
        let error = match error {
            Some(ModelError::TooLong(_) | ModelError::Rejected(_)) => return Finding::Nothing,
            Some(error) => error,
            None => {
                return match self.outages.insert(model.to_owned(), None) {
                    Some(None) => Finding::Nothing,
                    _ => Finding::Works,
                };
            }
        };
        let outage = self
            .outages
            .entry(model.to_owned())
            .or_default()
            .get_or_insert(Outage {
                since: now,
                error: String::new(),
                probe_at: now,
                rounds: 0,
                failed_at: began,
            });
        outage.rounds += u32::from(began >= outage.failed_at);
        if matches!(error, ModelError::Account(_)) {
            outage.rounds = outage.rounds.max(ROUNDS_BEFORE_ALERT + 2);
        }
        outage.error = format!("models.{model}: {error}");
        outage.failed_at = now;
        outage.probe_at = now + outage.gap().max(error.retry_after());
        Finding::Fails(outage.clone())
    }

    pub fn paused(&self, model: &str) -> Option<&Outage> {
        self.outages
            .get(model)?
            .as_ref()
            .filter(|outage| outage.is_paused())
    }

    /// After a reload, which may have mended a key.
    pub fn forget_outages(&mut self) {
        self.outages.clear();
    }
}
