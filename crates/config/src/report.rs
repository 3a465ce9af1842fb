//! `report` in `[daemon]`

use anyhow::Result;
use nightdesk_core::problems::Problems;
use nightdesk_core::units::Period;
use nightdesk_triggers::schedule::{Timetable, parse_cron, parse_zone};
use schemars::JsonSchema;
use serde::Deserialize;

pub const DEFAULT_REPORT_PERIOD: Period = Period::seconds(28 * 24 * 60 * 60);

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
pub struct ReportConfig {
    /// When it is sent, as in a schedule's `cron`.
    cron: String,
    /// The IANA time zone that `cron` is read in. Default: "UTC".
    timezone: Option<String>,
    /// How far back it goes. Default: "28d".
    pub since: Option<Period>,
    /// The channels that get it.
    pub deliver: Vec<String>,
}

impl ReportConfig {
    pub fn timetable(&self) -> Result<Timetable> {
        Ok(Timetable {
            cron: parse_cron(&self.cron)?,
            zone: parse_zone(self.timezone.as_deref().unwrap_or("UTC"))?,
        })
    }

    pub(super) fn check(&self, problems: &mut Problems) {
        if let Err(error) = self.timetable() {
            problems.error(error);
        }
        if self.deliver.is_empty() {
            problems.at("deliver").error("name at least one channel");
        }
    }
}
