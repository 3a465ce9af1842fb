//! How much a run may use.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::units::Period;
use crate::usage::{Usage, Usd};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Limits {
    /// Model calls per run, or child runs per workflow. Default: 30.
    #[schemars(range(min = 1))]
    pub steps: u32,
    /// Working time per run; waiting does not count. Default: "10m".
    pub time: Period,
    /// Input and output tokens per run, its sub-agents' included. Default: 500,000.
    pub tokens: u64,
    /// US dollars per run, its sub-agents' and continuations' included. Default: no limit.
    pub usd: Option<Usd>,
    /// Tokens per UTC day, over all of the agent's runs. Default: 20 million.
    pub tokens_per_day: u64,
    /// US dollars per UTC day, over all of the agent's runs. Default: no limit.
    pub usd_per_day: Option<Usd>,
    /// Fresh runs that may carry on an unfinished plan. Default: 5.
    pub continuations: u32,
    /// Follow-ups in a row that may come of one event. Default: 5.
    pub follow_ups: u32,
    /// Levels of sub-agents below a run. Default: 3.
    pub depth: u32,
    /// Failed checks and reviews that end a run. Default: 3.
    #[schemars(range(min = 1))]
    pub checks: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            steps: 30,
            time: Period::seconds(600),
            tokens: 500_000,
            usd: None,
            tokens_per_day: 20_000_000,
            usd_per_day: None,
            continuations: 5,
            follow_ups: 5,
            depth: 3,
            checks: 3,
        }
    }
}

impl Limits {
    pub fn allowance(&self) -> Allowance {
        Allowance {
            tokens: self.tokens,
            usd: self.usd,
        }
    }

    /// For the model's instructions.
    pub fn describe(&self) -> String {
        let Self { steps, time, .. } = self;
        let spend = (self.usd).map_or(format!("{} tokens", self.tokens), |usd| usd.to_string());
        format!("Your limits are {steps} turns, {time} of work and {spend}.")
    }

    /// What the model is told once a fifth of a limit is left, or enough for only a few more
    /// calls like the latest. A run ends when a call's reservation no longer fits.
    pub(super) fn warning(&self, left: &Left, reserved: Usage, used: Usage) -> Option<String> {
        let Allowance { tokens, usd } = left.allowance.less(reserved);
        let few_calls = used + used;
        let is_short = |(left, all): &(Usd, Usd)| left.0 <= (all.0 / 5).max(few_calls.usd.0);
        let short_usd = usd.zip(self.usd).filter(is_short);
        let rest = if left.steps <= self.steps / 5 {
            format!("{} of your {} turns", left.steps, self.steps)
        } else if left.time <= self.time.0 / 5 {
            format!("{} seconds of working time", left.time.as_secs())
        } else if let Some((left, all)) = short_usd {
            format!("{left} of your {all}")
        } else if tokens <= (self.tokens / 5).max(few_calls.tokens()) {
            format!("{tokens} tokens, and your last turn took {}", used.tokens())
        } else {
            return None;
        };
        Some(format!(
            "You are near a limit. You have only this left: {rest}. Finish what matters most, and then answer."
        ))
    }

    /// What a model call may plan with: what the run has `left`, and no more than a quarter of a day's budget.
    pub fn room(&self, left: Allowance) -> Allowance {
        let of_day = self.usd_per_day.map(|usd| Usd(usd.0 / 4));
        Allowance {
            tokens: left.tokens.min(self.tokens_per_day / 4),
            usd: left.usd.into_iter().chain(of_day).min(),
        }
    }

    #[must_use]
    pub fn within(mut self, allowance: Option<Allowance>) -> Self {
        if let Some(allowance) = allowance {
            self.tokens = self.tokens.min(allowance.tokens);
            self.usd = self.usd.into_iter().chain(allowance.usd).min();
        }
        self
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
pub struct SharedLimits {
    /// Tokens per UTC day, over all agents. Default: no limit.
    #[schemars(range(min = 1))]
    pub tokens_per_day: Option<u64>,
    /// US dollars per UTC day, over all agents. Default: no limit.
    pub usd_per_day: Option<Usd>,
}

impl SharedLimits {
    /// An agent's limits, with no daily one above these.
    pub fn cap(&self, own: Limits) -> Limits {
        Limits {
            tokens_per_day: (own.tokens_per_day).min(self.tokens_per_day.unwrap_or(u64::MAX)),
            usd_per_day: own.usd_per_day.into_iter().chain(self.usd_per_day).min(),
            ..own
        }
    }
}

/// What an attempt has not used of its [`Limits`].
pub(super) struct Left {
    pub steps: u32,
    pub time: Duration,
    pub allowance: Allowance,
}

/// What is left to spend, or the part of it that a sub-agent is given.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Allowance {
    pub tokens: u64,
    pub usd: Option<Usd>,
}

impl Allowance {
    #[must_use]
    pub fn less(self, used: Usage) -> Self {
        Self {
            tokens: self.tokens.saturating_sub(used.tokens()),
            usd: self
                .usd
                .map(|usd| Usd(usd.0.saturating_sub(used.usd.0).max(0))),
        }
    }

    #[must_use]
    pub fn shared_by(self, runs: usize) -> Self {
        let runs = runs.max(1) as u32;
        Self {
            tokens: self.tokens / u64::from(runs),
            usd: self.usd.map(|usd| Usd(usd.0 / i64::from(runs))),
        }
    }

    pub fn if_all_used(self) -> Usage {
        Usage {
            input_tokens: self.tokens,
            usd: self.usd.unwrap_or_default(),
            ..Usage::default()
        }
    }
}
