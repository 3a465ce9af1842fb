//! Daily budgets. A call's cost is reserved before it is made, and put right afterwards.

use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use nightdesk_core::keys;
use nightdesk_core::run::Limits;
use nightdesk_core::store::{Json, Key, Op, StoreError};
use nightdesk_core::usage::{Usage, Usd};
use nightdesk_host::store::Store;
use strum::VariantArray;

use crate::config::Config;

/// How long a day's figures are kept.
const MEMORY: Duration = Duration::from_hours(400 * 24);

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Unit {
    Tokens,
    Usd,
}

impl Unit {
    pub fn of(self, usage: Usage) -> i64 {
        match self {
            // A provider's absurd count must not overflow a sum.
            Self::Tokens => usage.tokens().min(1 << 40) as i64,
            Self::Usd => usage.usd.0.min(1 << 50),
        }
    }

    pub fn daily_limit(self, limits: &Limits) -> Option<i64> {
        match self {
            Self::Tokens => i64::try_from(limits.tokens_per_day).ok(),
            Self::Usd => limits.usd_per_day.map(|usd| usd.0),
        }
    }

    pub fn describe(self, amount: i64) -> String {
        match self {
            Self::Tokens => format!("{amount} tokens"),
            Self::Usd => Usd(amount).to_string(),
        }
    }
}

pub fn day_of(time: Timestamp) -> Date {
    TimeZone::UTC.to_datetime(time).date()
}

/// What an agent's own runs spent on a day, in tokens and in dollars.
pub async fn spent(store: &dyn Store, day: Date, agent: &str) -> Result<(u64, Usd), StoreError> {
    let keys = [Unit::Tokens, Unit::Usd].map(|unit| keys::spent(day, agent, unit));
    let counts = counters(store, &keys).await?;
    Ok((counts[0].unsigned_abs(), Usd(counts[1])))
}

async fn counters(store: &dyn Store, keys: &[Key]) -> Result<Vec<i64>, StoreError> {
    let found = store.get(keys).await?;
    found
        .iter()
        .map(|count| count.as_ref().map_or(Ok(0), Json::parse))
        .collect()
}

/// The agents that pay for a run's calls on one day.
pub(super) struct Purse<'a> {
    pub agent: &'a str,
    pub above: &'a [String],
    pub at: Timestamp,
}

/// The budget that had no room.
pub(super) struct Shortfall {
    pub agent: String,
    pub unit: Unit,
    pub limit: i64,
    pub spent: i64,
}

impl Purse<'_> {
    fn accounts(&self) -> impl Iterator<Item = (&str, Unit)> {
        let above = self
            .above
            .iter()
            .map(String::as_str)
            .filter(|payer| *payer != self.agent);
        above
            .chain([self.agent])
            .flat_map(|payer| Unit::VARIANTS.iter().map(move |unit| (payer, *unit)))
    }

    fn count(&self, key: Key, by: i64, limit: Option<i64>) -> Option<Op> {
        let day_start =
            Timestamp::from_second(self.at.as_second() / 86_400 * 86_400).unwrap_or(self.at);
        (by != 0).then(|| Op::Count {
            key,
            by,
            limit,
            expires: Some(day_start + MEMORY),
        })
    }

    pub fn reserve(&self, config: &Config, usage: Usage) -> Vec<Op> {
        let reserve = |(payer, unit): (&str, Unit)| {
            let limit = config
                .agents
                .get(payer)
                .and_then(|agent| unit.daily_limit(&agent.permissions.limits));
            self.count(
                keys::committed(day_of(self.at), payer, unit),
                unit.of(usage),
                limit,
            )
        };
        self.accounts().filter_map(reserve).collect()
    }

    pub fn settle(&self, reserved: Usage, used: Usage) -> Vec<Op> {
        self.correct(reserved, Usage::default(), used)
    }

    /// `counted` is the part of the reservation that already shows as spent.
    pub fn correct(&self, reserved: Usage, counted: Usage, used: Usage) -> Vec<Op> {
        let day = day_of(self.at);
        let settle = |(payer, unit): (&str, Unit)| {
            let spent = if payer == self.agent {
                keys::spent(day, payer, unit)
            } else {
                keys::spent_below(day, payer, unit)
            };
            let correction = self.count(
                keys::committed(day, payer, unit),
                unit.of(used) - unit.of(reserved),
                None,
            );
            correction
                .into_iter()
                .chain(self.count(spent, unit.of(used) - unit.of(counted), None))
        };
        self.accounts().flat_map(settle).collect()
    }

    pub async fn shortfall(
        &self,
        store: &dyn Store,
        config: &Config,
        full: &Key,
    ) -> Result<Option<Shortfall>, StoreError> {
        let day = day_of(self.at);
        let Some((agent, unit)) = self
            .accounts()
            .find(|(payer, unit)| keys::committed(day, payer, unit) == *full)
        else {
            return Ok(None);
        };
        let spent = counters(
            store,
            &[
                keys::spent(day, agent, unit),
                keys::spent_below(day, agent, unit),
            ],
        )
        .await?;
        let limit = config
            .agents
            .get(agent)
            .and_then(|agent| unit.daily_limit(&agent.permissions.limits));
        Ok(limit.map(|limit| Shortfall {
            agent: agent.to_owned(),
            unit,
            limit,
            spent: spent.iter().sum(),
        }))
    }
}
