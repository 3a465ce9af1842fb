use std::sync::Arc;

use anyhow::{Context, Result};
use bytes::Bytes;
use jiff::{Timestamp, ZonedDateTime};
use nightdesk_core::problems::Problems;
use nightdesk_core::units::Period;
use nightdesk_host::environment::Environment;
use nightdesk_host::intake::Intake;
use nightdesk_host::source::{Sample, Source};
use schemars::JsonSchema;
use serde::Deserialize;

use super::Ticker;
use super::cursor::Cursor;
use super::discover::{self, Findings};
use super::files::{self, Prepared};
use super::settings::{Missed, Settings, Surroundings};
use super::timetable::{Timetable, parse_cron, parse_zone};

/// A trigger that fires at set times.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct ScheduleConfig {
    /// When it fires: crontab's five fields, six with seconds first, or a name such as "@daily".
    pub cron: String,
    /// The IANA time zone that `cron` is read in; by default "UTC".
    #[serde(default = "default_timezone")]
    pub timezone: String,
    /// What becomes of slots that passed while the daemon was down; by default "once".
    #[serde(default)]
    pub missed: Missed,
    /// How late a missed slot may still run; by default "6h".
    #[serde(default = "default_catch_up")]
    pub catch_up_within: Period,
    /// A command that prints JSON lines with an `id`; each id not seen before becomes an event.
    pub discover: Option<Vec<String>>,
    /// Whether the items that `discover` lists at its first look start runs too; by default false.
    #[serde(default)]
    pub backlog: bool,
    #[serde(skip)]
    pub surroundings: Surroundings,
}

fn default_timezone() -> String {
    "UTC".to_owned()
}

fn default_catch_up() -> Period {
    Period::seconds(6 * 60 * 60)
}

impl ScheduleConfig {
    pub fn check(&self, problems: &mut Problems) {
        if let Err(error) = parse_cron(&self.cron) {
            problems.at("cron").error(error);
        }
        if let Err(error) = parse_zone(&self.timezone) {
            problems.at("timezone").error(error);
        }
        if self.backlog && self.discover.is_none() {
            problems.at("backlog").error("it needs `discover`");
        }
        if self.discover.as_ref().is_some_and(Vec::is_empty) {
            let mut at = problems.at("discover");
            at.error("name a program and its arguments, as in [\"./list-work\", \"--open\"]");
        }
    }

    pub fn connect(&self, name: &str, environment: &Environment) -> Result<Arc<dyn Source>> {
        Ok(Arc::new(self.ticker(name, environment)?))
    }

    pub fn ticker(&self, name: &str, environment: &Environment) -> Result<Ticker> {
        Ok(Ticker::new(name, self.settings()?, environment))
    }

    /// What a slot would give now. A `body` stands in for the payload, or for one discovered line.
    /// A dry run has no `intake`.
    pub async fn sample(
        &self,
        name: &str,
        environment: &Environment,
        body: Option<Bytes>,
        intake: Option<&dyn Intake>,
    ) -> Result<Sample> {
        let now = environment.clock.now();
        let mut event = self.ticker(name, environment)?.event(now, false);
        let payload = body.map(|body| discover::payload(&body).context("cannot use the event"));
        match (payload.transpose()?, &self.discover) {
            (None, None) => {}
            (Some(payload), None) => event.payload = payload,
            (Some(payload), Some(_)) => {
                let item = discover::event(name, now, payload)?.into();
                let item = files::attach(item, &self.surroundings, environment).await?;
                return Ok(Sample::Events(vec![item]));
            }
            (None, Some(command)) => {
                let time = match intake {
                    Some(intake) => {
                        self.cursor_by_hand(intake, now)
                            .await?
                            .item_time(intake, now)
                            .await?
                    }
                    None => now,
                };
                let around = &self.surroundings;
                let Findings {
                    items: listed,
                    mut faults,
                } = discover::run(command, around, name, time, environment).await?;
                let mut items = Vec::new();
                for item in listed {
                    match files::attach_if_new(item, intake, around, environment).await? {
                        Prepared::Ready(item) | Prepared::Settled(item) => items.push(item),
                        Prepared::Unusable(fault) => _ = faults.get_or_insert(fault),
                    }
                }
                return Ok(Sample::Listing { items, faults });
            }
        }
        Ok(Sample::Events(vec![event.into()]))
    }

    /// Even a trigger that no daemon has watched needs a cursor, to be known after a rename.
    async fn cursor_by_hand(&self, intake: &dyn Intake, now: Timestamp) -> Result<Cursor> {
        let mut cursor = Cursor::new(&self.settings()?, now);
        if let Some(stored) = cursor.stored(intake).await? {
            return Ok(stored);
        }
        cursor.schedule.clear();
        cursor.is_before_first_look = false;
        intake.move_cursor(cursor.value()).await?;
        Ok(cursor)
    }

    pub fn fire_times(&self, after: Timestamp, count: usize) -> Result<Vec<ZonedDateTime>> {
        Ok(self.timetable()?.after(after).take(count).collect())
    }

    /// Whether its events hold a command's output, which a stranger may have written.
    pub fn discovers(&self) -> bool {
        self.discover.is_some()
    }

    fn settings(&self) -> Result<Settings> {
        Ok(Settings {
            timetable: self.timetable()?,
            cron: self.cron.clone(),
            timezone: self.timezone.clone(),
            missed: self.missed,
            catch_up_within: self.catch_up_within.0,
            discover: self.discover.clone(),
            backlog: self.backlog,
            surroundings: self.surroundings.clone(),
        })
    }

    fn timetable(&self) -> Result<Timetable> {
        Ok(Timetable {
            cron: parse_cron(&self.cron)?,
            zone: parse_zone(&self.timezone)?,
        })
    }
}
