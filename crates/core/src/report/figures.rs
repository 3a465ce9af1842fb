//! The report, summed from the days' counters.

use std::collections::HashMap;
use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::Date;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::tally::{Review, Tally, Work};
use crate::budget::{self, Unit, day_of};
use crate::facts::{Decided, Facts, Query};
use crate::keys;
use crate::policy::Policy;
use crate::store::{Key, Status};
use crate::usage::Usd;

const DAY: Duration = Duration::from_hours(24);
const COUNTERS_A_DAY: usize = 1_000_000;
/// Of the normal distribution, for 95%.
const Z: f64 = 1.959_964;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Report {
    /// The first and the last day, in UTC.
    #[schemars(with = "String")]
    pub from: Date,
    #[schemars(with = "String")]
    pub to: Date,
    pub agents: Vec<AgentReport>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AgentReport {
    pub agent: String,
    #[serde(flatten)]
    pub total: Figures,
    /// Oldest first.
    pub weeks: Vec<Week>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Week {
    /// A Monday, or the report's first day.
    #[schemars(with = "String")]
    pub from: Date,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Figures {
    /// Those that ended, without dry runs. A run that was retried counts each time.
    pub runs: u64,
    pub failed: u64,
    /// With those of its sub-agents.
    pub tokens: u64,
    pub usd: Usd,
    /// Approvals, drafts and questions that were closed, and how long they had waited in all.
    pub requests: u64,
    pub waited_seconds: u64,
    pub drafts: Reviews,
    pub calls: Reviews,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reviews {
    /// Unchanged.
    pub approved: u64,
    pub changed: u64,
    pub refused: u64,
    pub expired: u64,
    /// Of those that a person decided, if there were any.
    pub unchanged: Option<Share>,
}

/// With its 95% Wilson interval, which stays sound for small counts and near 100%.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Share {
    pub share: f64,
    pub low: f64,
    pub high: f64,
}

impl Share {
    pub fn of(part: u64, whole: u64) -> Option<Self> {
        let (part, whole) = (part as f64, (whole > 0).then_some(whole)? as f64);
        let middle = (part + Z * Z / 2.0) / (whole + Z * Z);
        let reach = Z / (whole + Z * Z) * (part * (whole - part) / whole + Z * Z / 4.0).sqrt();
        Some(Self {
            share: part / whole,
            low: (middle - reach).max(0.0),
            high: (middle + reach).min(1.0),
        })
    }
}

impl Report {
    /// From the whole day on which `period` began, as far as counters are kept.
    pub fn of(period: Duration, policy: &Policy, facts: &Facts, now: Timestamp) -> Decided<Self> {
        let (from, to) = (day_of(now - period.min(budget::MEMORY - DAY)), day_of(now));
        let days = std::iter::successors(Some(from), |day| day.tomorrow().ok());
        let days = Vec::from_iter(days.take_while(|day| *day <= to));
        let counters = Counters::of(&days, facts)?;
        let weeks = days.chunk_by(|_, next| next.weekday() != jiff::civil::Weekday::Monday);
        let report = |agent: &String| AgentReport {
            agent: agent.clone(),
            total: counters.figures(agent, &days),
            weeks: Vec::from_iter(weeks.clone().map(|days| Week {
                from: days[0],
                figures: counters.figures(agent, days),
            })),
        };
        // A workflow's model calls are part of the workflow.
        let agents = policy.agents.iter().filter(|(_, it)| !it.is_single_call);
        let agents = agents.map(|(name, _)| report(name)).collect();
        Ok(Self { from, to, agents })
    }
}

struct Counters<'a>(HashMap<&'a Key, i64>);

impl<'a> Counters<'a> {
    fn of(days: &[Date], facts: &'a Facts) -> Decided<Self> {
        let of_day = |day: &Date| {
            [
                keys::tallies(*day),
                keys::all_spent(*day),
                keys::all_spent_below(*day),
            ]
        };
        let prefixes = || days.iter().flat_map(of_day);
        facts.require(prefixes().map(|prefix| Query::Scan(prefix, COUNTERS_A_DAY)))?;
        let mut counters = HashMap::new();
        for prefix in prefixes() {
            for (key, count) in facts.scan(prefix, COUNTERS_A_DAY)? {
                counters.insert(key, count.parse()?);
            }
        }
        Ok(Self(counters))
    }

    fn figures(&self, agent: &str, days: &[Date]) -> Figures {
        let sum = |key: &dyn Fn(Date) -> Key| -> i64 {
            days.iter().filter_map(|day| self.0.get(&key(*day))).sum()
        };
        let count = |tally: Tally| sum(&|day| tally.key(day, agent)).unsigned_abs();
        let spent = |unit: Unit| {
            sum(&|day| keys::spent(day, agent, unit))
                + sum(&|day| keys::spent_below(day, agent, unit))
        };
        let reviews = |work| {
            let [approved, changed, refused, expired] = [
                Review::Unchanged,
                Review::Changed,
                Review::Refused,
                Review::Expired,
            ]
            .map(|review| count(Tally::Reviewed(work, review)));
            Reviews {
                approved,
                changed,
                refused,
                expired,
                unchanged: Share::of(approved, approved + changed + refused),
            }
        };
        let endings = [
            Status::Done,
            Status::Skipped,
            Status::Failed,
            Status::Cancelled,
        ];
        Figures {
            runs: endings.map(|it| count(Tally::Ended(it))).iter().sum(),
            failed: count(Tally::Ended(Status::Failed)),
            tokens: spent(Unit::Tokens).unsigned_abs(),
            usd: Usd(spent(Unit::Usd)),
            requests: count(Tally::Waits),
            waited_seconds: count(Tally::WaitedSeconds),
            drafts: reviews(Work::Draft),
            calls: reviews(Work::Call),
        }
    }
}
