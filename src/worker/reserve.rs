//! Finds room for a model call in the run's limits and the day's budgets, or waits for it.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use nightdesk_core::run::{Ending, Record};
use nightdesk_core::store::{Key, StoreError};
use nightdesk_core::usage::Usage;

use super::budget::{Purse, day_of};
use super::session::{Flow, Session};
use crate::outbox::alerts::Alert;

impl Session {
    fn purse(&self, at: Timestamp) -> Purse<'_> {
        Purse {
            agent: &self.row.agent,
            above: &self.state.lineage.payers,
            at,
        }
    }

    /// False if the call cannot be made now.
    pub(super) async fn reserve(&mut self, asking: Record, cost: Usage) -> Flow<bool> {
        let (left, limits) = (self.state.allowance(), self.state.attempt.limits);
        if let Some(limit) = limits
            .usd
            .filter(|_| left.usd.is_some_and(|left| cost.usd > left))
        {
            let reason = format!(
                "it reached its dollar limit of {limit}: the next call could cost {}",
                cost.usd
            );
            self.decide(Ending::failed(reason));
            return Ok(false);
        }
        if cost.tokens() > left.tokens {
            let reason = format!(
                "it reached its limit of {} tokens: the next call could take {}",
                limits.tokens,
                cost.tokens()
            );
            self.exhaust(Ending::failed(reason));
            return Ok(false);
        }
        let now = self.desk.now();
        let reservation = self.purse(now).reserve(&self.parts.config, cost);
        match self.commit_at(now, Some(asking), reservation).await {
            Err(StoreError::OverLimit(budget)) => {
                self.await_budget(&budget, cost, now).await.map(|()| false)
            }
            reserved => Ok(reserved.map(|()| true)?),
        }
    }

    async fn await_budget(&mut self, budget: &Key, cost: Usage, now: Timestamp) -> Flow {
        self.save().await?;
        let Some(short) = self
            .purse(now)
            .shortfall(&*self.desk.store, &self.parts.config, budget)
            .await?
        else {
            return Ok(());
        };
        let (needed, agent) = (short.unit.of(cost), &short.agent);
        let budget = format!(
            "the daily budget of `{agent}` ({})",
            short.unit.describe(short.limit)
        );
        if needed > short.limit {
            self.decide(Ending::failed(format!(
                "one call could take {}, which is more than {budget}",
                short.unit.describe(needed)
            )));
            return Ok(());
        }
        if short.spent + needed <= short.limit {
            let soon = now + Duration::from_secs(2).mul_f64(self.desk.ids.jitter());
            return self
                .park(
                    Some(soon),
                    None,
                    format!("other runs have reserved {budget}"),
                    [],
                )
                .await;
        }
        let day = day_of(now);
        let tomorrow = day
            .tomorrow()
            .and_then(|day| TimeZone::UTC.to_timestamp(day.into()))
            .ok();
        let text = format!(
            "Runs wait until midnight UTC, as {budget} is spent. Raise it and reload to go on sooner."
        );
        Alert::new(
            format!("budget {agent} {day} {}", short.limit),
            format!("The budget of {agent} is spent"),
            text,
        )
        .raise_once(&self.desk, tomorrow)
        .await?;
        self.park_until_reload(tomorrow, format!("{budget} is spent"))
            .await
    }

    pub(super) fn settle(&mut self, used: Usage) {
        let ops = self
            .state
            .asking
            .as_ref()
            .map(|asking| self.purse(asking.at).settle(asking.usage, used));
        self.stage(ops.unwrap_or_default());
    }
}
