//! The times that an expression names in a zone.

use anyhow::{Context, Result, anyhow, ensure};
use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};
use nightdesk_core::problems::suggestion;

#[derive(Clone, Debug)]
pub struct Timetable {
    pub cron: Cron,
    pub zone: TimeZone,
}

impl Timetable {
    /// The slots strictly after `time`, in order.
    pub fn after(&self, time: Timestamp) -> impl Iterator<Item = ZonedDateTime> {
        let next = |time: &ZonedDateTime| self.cron.find_next_occurrence(time, false).ok();
        std::iter::successors(next(&self.local(time)), next)
    }

    pub fn next(&self, time: Timestamp) -> Result<Timestamp> {
        let slot = self.after(time).next();
        Ok(slot.context("it never fires again")?.timestamp())
    }

    /// The last slot at or before `time`.
    pub fn latest(&self, time: Timestamp) -> Option<Timestamp> {
        let slot = self.cron.find_previous_occurrence(&self.local(time), true);
        slot.ok().map(|slot| slot.timestamp())
    }

    /// In whole seconds, as slots are.
    pub fn local(&self, time: Timestamp) -> ZonedDateTime {
        let whole = Timestamp::from_second(time.as_second()).unwrap_or(time);
        whole.to_zoned_datetime(self.zone.clone())
    }
}

pub fn parse_cron(expression: &str) -> Result<Cron> {
    let fields = expression.split_whitespace().count();
    ensure!(
        matches!(fields, 5 | 6) || expression.trim_start().starts_with('@'),
        "`{expression}` has {fields} fields; write minute, hour, day of month, month and weekday, as in \"30 2 * * 1-5\""
    );
    let cron = CronParser::builder()
        // As in crontab, "30 2,14 * * *" names fixed times, which a clock change must not drop.
        .fixed_time_rule(FixedTimeRule::NoWildcard)
        .build()
        .parse(expression)
        .map_err(|error| anyhow!("`{expression}` is not a cron expression: {error}"))?;
    let start = Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::UTC);
    ensure!(
        cron.find_next_occurrence(&start, true).is_ok(),
        "`{expression}` never fires: no date has that day and month"
    );
    Ok(cron)
}

pub fn parse_zone(name: &str) -> Result<TimeZone> {
    TimeZone::get(name).map_err(|_| {
        let known = jiff::tz::db().available().map(|zone| zone.to_string());
        let advice = match suggestion(name, &known.collect::<Vec<_>>()) {
            near if near.ends_with('?') => near,
            _ => "write an IANA name such as \"Europe/Berlin\", and install tzdata".to_owned(),
        };
        anyhow!("unknown time zone `{name}`; {advice}")
    })
}
