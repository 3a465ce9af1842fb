//! Tokens and money.

use std::fmt;
use std::ops::{Add, AddAssign};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// US dollars. They are kept as whole billionths, so that sums are exact.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(from = "f64", into = "f64")]
#[schemars(with = "f64")]
pub struct Usd(pub i64);

impl From<f64> for Usd {
    fn from(dollars: f64) -> Self {
        Self((dollars * 1e9).round() as i64)
    }
}

impl From<Usd> for f64 {
    fn from(usd: Usd) -> Self {
        usd.0 as f64 / 1e9
    }
}

impl fmt::Display for Usd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let dollars = f64::from(*self);
        let places = if self.0 == 0 || dollars >= 0.1 { 2 } else { 4 };
        write!(f, "${dollars:.places$}")
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Usage {
    /// Cached tokens included.
    pub input_tokens: u64,
    pub cached_tokens: u64,
    /// Reasoning included.
    pub output_tokens: u64,
    pub usd: Usd,
    /// A part of it was not measured: a call broke off, or its provider gave no counts.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_estimate: bool,
}

impl Usage {
    #[must_use]
    pub fn as_estimate(self) -> Self {
        Self {
            is_estimate: self.tokens() > 0,
            ..self
        }
    }

    pub fn tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }
}

impl Add for Usage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            input_tokens: self.input_tokens.saturating_add(other.input_tokens),
            cached_tokens: self.cached_tokens.saturating_add(other.cached_tokens),
            output_tokens: self.output_tokens.saturating_add(other.output_tokens),
            usd: Usd(self.usd.0.saturating_add(other.usd.0)),
            is_estimate: self.is_estimate || other.is_estimate,
        }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

/// US dollars per million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Price {
    /// For input that the provider had not cached.
    pub input: f64,
    /// For input read from the provider's cache. Default: the same as `input`.
    pub cached: Option<f64>,
    /// For input written to the provider's cache. Default: 1.25 times `input`.
    pub cache_write: Option<f64>,
    /// For output, reasoning included.
    pub output: f64,
    /// The rates of a whole call whose prompt is long. Default: the same rates.
    pub long: Option<LongPrompt>,
}

/// US dollars per million tokens.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct LongPrompt {
    /// A prompt of more tokens than this is long.
    pub above: u64,
    /// For input that the provider had not cached.
    pub input: f64,
    /// For input read from the provider's cache. Default: the same as `input`.
    pub cached: Option<f64>,
    /// For input written to the provider's cache. Default: 1.25 times `input`.
    pub cache_write: Option<f64>,
    /// For output, reasoning included.
    pub output: f64,
}

/// What Anthropic and OpenAI charge. Providers that charge nothing for a write do not report it.
const CACHE_WRITE_FACTOR: f64 = 1.25;

impl Price {
    /// `cache_writes` is the part of the input that the provider put into its cache.
    pub fn of(&self, usage: &Usage, cache_writes: u64) -> Usd {
        let plain = usage
            .input_tokens
            .saturating_sub(usage.cached_tokens)
            .saturating_sub(cache_writes);
        let counts = [
            plain,
            usage.cached_tokens,
            cache_writes,
            usage.output_tokens,
        ];
        let costs = counts.iter().zip(self.rates(usage.input_tokens));
        Usd::from(costs.map(|(count, rate)| *count as f64 * rate).sum::<f64>() / 1e6)
    }

    /// For plain input, cached input, cache writes and output, in a call with so long a prompt.
    pub fn rates(&self, prompt_tokens: u64) -> [f64; 4] {
        let (input, cached, cache_write, output) = match self.long {
            Some(long) if prompt_tokens > long.above => {
                (long.input, long.cached, long.cache_write, long.output)
            }
            _ => (self.input, self.cached, self.cache_write, self.output),
        };
        let cache_write = cache_write.unwrap_or(input * CACHE_WRITE_FACTOR);
        [input, cached.unwrap_or(input), cache_write, output]
    }
}
