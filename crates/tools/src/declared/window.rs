//! The hours in which a tool may be used.

use jiff::civil::{self, Date, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct Window {
    /// The time of day at which it opens, such as "02:00".
    #[serde(deserialize_with = "time_of_day")]
    #[schemars(with = "String")]
    from: Time,
    /// The time of day at which it closes; on the next day, unless it is later than `from`.
    #[serde(deserialize_with = "time_of_day")]
    #[schemars(with = "String")]
    to: Time,
    /// The days on which it opens, such as `["sat", "sun"]`; default every day.
    #[serde(default)]
    days: Vec<Day>,
    /// An IANA time zone, such as "Europe/Berlin"; default UTC.
    #[serde(default, deserialize_with = "zone")]
    #[schemars(with = "Option<String>")]
    timezone: Option<TimeZone>,
}

#[derive(Clone, Copy, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Day {
    Mon,
    Tue,
    Wed,
    Thu,
    Fri,
    Sat,
    Sun,
}

impl Window {
    /// `None` while it is open.
    pub fn next_opening(&self, now: Timestamp) -> Option<Timestamp> {
        let zone = self.timezone.clone().unwrap_or(TimeZone::UTC);
        let yesterday = zone.to_datetime(now).date().saturating_sub(1.day());
        // Two weeks, because a change of the clocks can swallow one opening.
        let mut openings = (yesterday.series(1.day()).take(16))
            .filter(|date| self.opens_on(*date))
            .filter_map(|date| {
                let last = if self.to > self.from {
                    date
                } else {
                    date.tomorrow().ok()?
                };
                Some(
                    instant(&zone, date.to_datetime(self.from))?
                        ..instant(&zone, last.to_datetime(self.to))?,
                )
            });
        let next = openings.find(|hours| !hours.is_empty() && now < hours.end);
        Some(next.map_or(Timestamp::MAX, |hours| hours.start)).filter(|start| now < *start)
    }

    fn opens_on(&self, date: Date) -> bool {
        let today = date.weekday().to_monday_zero_offset();
        self.days.is_empty() || self.days.iter().any(|day| *day as i8 == today)
    }
}

/// The first moment at which the clocks show `time` or later.
fn instant(zone: &TimeZone, time: civil::DateTime) -> Option<Timestamp> {
    let earlier = zone.to_ambiguous_timestamp(time).earlier().ok()?;
    if zone.to_datetime(earlier) == time {
        return Some(earlier);
    }
    zone.following(earlier)
        .next()
        .map(|change| change.timestamp())
}

fn time_of_day<'de, D: Deserializer<'de>>(source: D) -> Result<Time, D::Error> {
    let text = String::deserialize(source)?;
    Time::strptime("%H:%M", &text).map_err(|_| {
        de::Error::custom(format!(
            r#"`{text}` is not a time of day; write it like "02:30""#
        ))
    })
}

fn zone<'de, D: Deserializer<'de>>(source: D) -> Result<Option<TimeZone>, D::Error> {
    let name = String::deserialize(source)?;
    TimeZone::get(&name).map(Some).map_err(|_| {
        de::Error::custom(format!(
            r#"unknown time zone `{name}`; write it like "Europe/Berlin""#
        ))
    })
}
