use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::{SignedDuration, Span, SpanRelativeTo};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A length of time, such as "500ms", "30s", "1h 30m" or "30d".
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "String", into = "String")]
#[schemars(with = "String", extend("format" = "period"))]
pub struct Period(pub Duration);

impl Period {
    /// Keeps every sum of a time and a period within the calendar.
    const MAX: Duration = Duration::from_hours(100 * 365 * 24);

    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl FromStr for Period {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.trim()
            .parse::<Span>()
            .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()))
            .and_then(Duration::try_from)
            .ok()
            .filter(|duration| *duration <= Self::MAX)
            .map(Self)
            .ok_or_else(|| {
                format!(
                    r#"`{text}` is not a length of time; write it like "30s", "10m", "2h" or "30d""#
                )
            })
    }
}

impl TryFrom<String> for Period {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Period> for String {
    fn from(period: Period) -> Self {
        period.to_string()
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const DAY: u64 = 24 * 60 * 60;
        match self.0.as_secs() {
            whole if whole >= DAY && whole.is_multiple_of(DAY) && self.0.subsec_nanos() == 0 => {
                write!(f, "{}d", whole / DAY)
            }
            _ => write!(
                f,
                "{:#}",
                SignedDuration::try_from(self.0).unwrap_or(SignedDuration::MAX)
            ),
        }
    }
}

/// An amount of data, such as "64KB" or "25MiB".
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String", extend("format" = "size"))]
pub struct Size(pub usize);

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.parse::<bytesize::ByteSize>()
            .ok()
            .and_then(|size| usize::try_from(size.as_u64()).ok())
            .map(Self)
            .ok_or_else(|| format!(r#"`{text}` is not a size; write it like "64KB" or "25MiB""#))
    }
}

impl TryFrom<String> for Size {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        bytesize::ByteSize::b(self.0 as u64).fmt(f)
    }
}
