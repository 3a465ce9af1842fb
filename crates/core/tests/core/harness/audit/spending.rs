//! What is booked lies between what the provider billed and what the calls can have cost.

use std::collections::BTreeMap;

use jiff::Timestamp;
use jiff::civil::Date;
use nightdesk_core::budget::day_of;
use nightdesk_core::id::RunId;
use nightdesk_core::policy::Policy;
use nightdesk_core::run::Record;
use nightdesk_core::store::Key;

use super::trace::Trace;
use crate::harness::store::Store;

/// Tokens that were billed, by day and agent.
#[derive(Default)]
pub struct Spending(BTreeMap<(Date, String), u64>);

impl Spending {
    pub fn bill(&mut self, agent: &str, tokens: u64, at: Timestamp, policy: &Policy) {
        let billed = self.0.entry((day_of(at), agent.to_owned())).or_default();
        *billed += tokens;
        let limit = policy.agents[agent].limits.tokens_per_day;
        demand!(
            "promise 5",
            *billed <= limit,
            "{agent} passes its daily budget"
        );
    }

    pub fn settled(&self, store: &Store, runs: &BTreeMap<RunId, Trace>) {
        let sum = |kind| -> u64 {
            let counters = store.scan(&Key::new(kind)).into_iter();
            let tokens = counters.filter(|(key, _)| key.as_str().ends_with("/tokens/"));
            tokens.map(|(_, count)| count.parse::<u64>().unwrap()).sum()
        };
        let (spent, at_most) = (sum("spent"), runs.values().map(|it| it.at_most).sum());
        let with_payers = spent + sum("spent-below");
        demand!(
            "promise 5",
            sum("committed") == with_payers,
            "a reservation is left"
        );
        demand!(
            "promise 5",
            with_payers >= self.0.values().sum(),
            "less is booked than was billed"
        );
        demand!(
            "promise 5",
            spent <= at_most,
            "more is booked than the calls can have cost"
        );
        for (id, trace) in runs {
            let booked = trace.records().map(|record| match record {
                Record::Replied { usage, .. } | Record::ModelFailed { usage, .. } => usage.tokens(),
                _ => 0,
            });
            demand!(
                "promise 5",
                booked.sum::<u64>() <= trace.at_most,
                "{id} is charged for more than its calls"
            );
        }
    }
}
