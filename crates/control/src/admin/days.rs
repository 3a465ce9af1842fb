//! Each day's totals. They are counters, so they outlast the runs and cost the same to read however
//! many there were.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::civil::Date;
use nightdesk_core::budget::{Unit, day_of};
use nightdesk_core::keys;
use nightdesk_core::store::{Json, Status, StoreError};
use nightdesk_core::usage::Usd;
use schemars::JsonSchema;
use serde::Serialize;
use strum::VariantArray;

use super::Access;
use crate::app::App;

pub const KEPT: u32 = 400;
const DAY: Duration = Duration::from_hours(24);

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Day {
    /// In UTC.
    #[schemars(with = "String")]
    pub date: Date,
    /// The runs that ended on it, by status. Empty for a person who is limited to some agents.
    pub runs: BTreeMap<Status, u64>,
    /// By agent, as its daily budget counts it: with its sub-agents' spend.
    pub spend: BTreeMap<String, Spend>,
}

#[derive(Clone, Copy, Debug, Serialize, JsonSchema)]
pub struct Spend {
    pub tokens: u64,
    pub usd: Usd,
}

impl Spend {
    pub fn in_unit(self, unit: Unit) -> i64 {
        match unit {
            Unit::Tokens => self.tokens.cast_signed(),
            Unit::Usd => self.usd.0,
        }
    }
}

/// Oldest first, and today last.
pub async fn latest(app: &App, access: &Access, count: u32) -> Result<Vec<Day>, StoreError> {
    let (wiring, now) = (app.wiring(), app.now());
    let dates = (0..count.min(KEPT))
        .rev()
        .map(|ago| day_of(now - DAY * ago));
    // Runs are counted for all agents together.
    let is_counted = |status: &Status| status.has_ended() && !access.is_limited();
    let statuses = || Status::VARIANTS.iter().copied().filter(is_counted);
    let agents = || wiring.config.agents.keys().filter(|it| access.covers(it));
    let spend_keys = |date, agent: &str, unit: Unit| {
        [
            keys::spent(date, agent, unit),
            keys::spent_below(date, agent, unit),
        ]
    };

    let mut wanted = Vec::new();
    for date in dates.clone() {
        wanted.extend(statuses().map(|status| keys::ended(date, status)));
        for agent in agents() {
            let units = Unit::VARIANTS.iter();
            wanted.extend(units.flat_map(|unit| spend_keys(date, agent, *unit)));
        }
    }
    let mut counts = BTreeMap::new();
    for (key, found) in wanted.iter().zip(app.store.get(&wanted).await?) {
        counts.insert(key, found.as_ref().map_or(Ok(0), Json::parse::<i64>)?);
    }

    let day = |date| {
        let sum = |agent, unit| -> i64 {
            let keys = spend_keys(date, agent, unit);
            keys.iter().map(|key| counts[key]).sum()
        };
        Day {
            date,
            runs: statuses()
                .map(|status| (status, counts[&keys::ended(date, status)].unsigned_abs()))
                .collect(),
            spend: agents()
                .map(|agent| {
                    let tokens = sum(agent, Unit::Tokens).unsigned_abs();
                    let usd = Usd(sum(agent, Unit::Usd));
                    (agent.clone(), Spend { tokens, usd })
                })
                .collect(),
        }
    };
    Ok(dates.map(day).collect())
}
