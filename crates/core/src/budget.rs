//! Daily budgets. A call's cost is reserved before it is made, and put right afterwards.

use std::time::Duration;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use strum::VariantArray;

use crate::env::Env;
use crate::facts::{Decided, Facts};
use crate::job::ToolScope;
use crate::keys;
use crate::outbox::alerts::Alert;
use crate::policy::Policy;
use crate::run::Limits;
use crate::store::Status;
use crate::store::{Key, Op};
use crate::usage::{Usage, Usd};

/// How long a day's figures are kept.
pub(crate) const MEMORY: Duration = Duration::from_hours(400 * 24);
/// The account that pays for every call. No agent can have this name.
const ALL_AGENTS: &str = "*";

fn shared_limit(unit: Unit, policy: &Policy) -> Option<i64> {
    let limits = policy.daemon.limits;
    match unit {
        Unit::Tokens => i64::try_from(limits.tokens_per_day?).ok(),
        Unit::Usd => limits.usd_per_day.map(|usd| usd.0),
    }
}

/// One alert a day for each limit of all agents together, once four fifths of it are spent. `more` is not counted yet.
pub fn warning(more: Usage, policy: &Policy, facts: &Facts, env: &Env) -> Decided<Vec<Op>> {
    let (day, mut alerts) = (day_of(env.now), Vec::new());
    let limited =
        (Unit::VARIANTS.iter()).filter_map(|unit| Some((*unit, shared_limit(*unit, policy)?)));
    for (unit, limit) in limited {
        let counted = facts.document(&keys::spent_below(day, ALL_AGENTS, unit))?;
        let spent = counted.unwrap_or(0) + unit.of(more);
        if spent < limit - limit / 5 {
            continue;
        }
        let text = format!(
            "All agents together have spent {} of today's {}. At that limit, runs wait until midnight UTC.",
            unit.describe(spent),
            unit.describe(limit)
        );
        let topic = format!("budget nearly {day} {unit} {limit}");
        let alert = Alert::new(topic, "Four fifths of the daily budget are spent", text);
        alerts.extend(alert.raise_once(Some(env.now + Duration::from_hours(24)), facts, env)?);
    }
    Ok(alerts)
}

fn daily_limit(account: &str, unit: Unit, policy: &Policy) -> Option<i64> {
    match account {
        ALL_AGENTS => shared_limit(unit, policy),
        agent => unit.daily_limit(&policy.agents.get(agent)?.limits),
    }
}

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
pub fn spent(day: Date, agent: &str, facts: &Facts) -> Decided<(u64, Usd)> {
    let counts = counters(
        &[Unit::Tokens, Unit::Usd].map(|unit| keys::spent(day, agent, unit)),
        facts,
    )?;
    Ok((counts[0].unsigned_abs(), Usd(counts[1])))
}

fn counters(keys: &[Key], facts: &Facts) -> Decided<Vec<i64>> {
    facts.all_raw(keys)?;
    keys.iter()
        .map(|key| Ok(facts.document(key)?.unwrap_or(0)))
        .collect()
}

/// For the commit that ends a run.
pub fn count_ending(status: Status, at: Timestamp) -> Op {
    count(keys::ended(day_of(at), status), 1, None, at)
}

/// Adds to one of a day's figures.
pub(crate) fn count(key: Key, by: i64, limit: Option<i64>, at: Timestamp) -> Op {
    let midnight = Timestamp::from_second(at.as_second() / 86_400 * 86_400).unwrap_or(at);
    Op::Count {
        key,
        by,
        limit,
        expires: Some(midnight + MEMORY),
    }
}

/// The agents that pay for a run's calls on one day.
pub struct DailyBudget<'a> {
    pub agent: &'a str,
    pub above: &'a [String],
    pub at: Timestamp,
}

/// The budget that had no room.
pub struct Shortfall {
    /// `None` for the budget of all agents together.
    pub agent: Option<String>,
    pub unit: Unit,
    pub limit: i64,
    pub spent: i64,
}

impl<'a> DailyBudget<'a> {
    fn of(scope: &'a ToolScope, at: Timestamp) -> Self {
        Self {
            agent: &scope.agent,
            above: &scope.payers,
            at,
        }
    }

    fn accounts(&self) -> impl Iterator<Item = (&str, Unit)> {
        let above = self
            .above
            .iter()
            .map(String::as_str)
            .filter(|payer| *payer != self.agent);
        above
            .chain([self.agent, ALL_AGENTS])
            .flat_map(|payer| Unit::VARIANTS.iter().map(move |unit| (payer, *unit)))
    }

    fn count(&self, key: Key, by: i64, limit: Option<i64>) -> Option<Op> {
        (by != 0).then(|| count(key, by, limit, self.at))
    }

    pub fn reserve(&self, policy: &Policy, usage: Usage) -> Vec<Op> {
        let reserve = |(payer, unit): (&str, Unit)| {
            let limit = daily_limit(payer, unit, policy);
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

    pub fn shortfall(
        &self,
        facts: &Facts,
        policy: &Policy,
        full: &Key,
    ) -> Decided<Option<Shortfall>> {
        let day = day_of(self.at);
        let Some((agent, unit)) = self
            .accounts()
            .find(|(payer, unit)| keys::committed(day, payer, unit) == *full)
        else {
            return Ok(None);
        };
        let spent = counters(
            &[
                keys::spent(day, agent, unit),
                keys::spent_below(day, agent, unit),
            ],
            facts,
        )?;
        Ok(daily_limit(agent, unit, policy).map(|limit| Shortfall {
            agent: (agent != ALL_AGENTS).then(|| agent.to_owned()),
            unit,
            limit,
            spent: spent.iter().sum(),
        }))
    }
}

/// What a run's tools have spent on models, as a search does on embeddings, since that was last
/// put into its journal.
#[derive(Clone, Copy, Debug, Default)]
pub struct ToolSpending(pub Usage);

impl ToolSpending {
    /// The writes that count an estimate as spent, or `None` if the run has no room for it.
    pub fn reserve(
        self,
        estimate: Usage,
        scope: &ToolScope,
        policy: &Policy,
        at: Timestamp,
    ) -> Option<Vec<Op>> {
        let (left, budget) = (scope.allowance.less(self.0), DailyBudget::of(scope, at));
        let fits =
            estimate.tokens() <= left.tokens && left.usd.is_none_or(|usd| estimate.usd <= usd);
        fits.then(|| {
            [
                budget.reserve(policy, estimate),
                budget.settle(estimate, estimate),
            ]
            .concat()
        })
    }

    /// Puts an estimate right, here and with the writes that it gives.
    pub fn correct(
        &mut self,
        estimate: Usage,
        used: Usage,
        scope: &ToolScope,
        at: Timestamp,
    ) -> Vec<Op> {
        self.0 += used;
        self.0.input_tokens = self.0.input_tokens.saturating_sub(estimate.input_tokens);
        self.0.usd = Usd(self.0.usd.0 - estimate.usd.0);
        DailyBudget::of(scope, at).correct(estimate, estimate, used)
    }
}
