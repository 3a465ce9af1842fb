//! A schedule's configuration in the form that it runs with.

use std::path::PathBuf;
use std::time::Duration;

use nightdesk_host::headers;
use schemars::JsonSchema;
use serde::Deserialize;

use super::timetable::Timetable;

pub struct Settings {
    pub timetable: Timetable,
    /// The expression and the zone as they were written.
    pub cron: String,
    pub timezone: String,
    pub missed: Missed,
    pub catch_up_within: Duration,
    pub discover: Option<Vec<String>>,
    pub backlog: bool,
    pub surroundings: Surroundings,
}

/// What `discover` needs from the rest of the config.
#[derive(Clone, Debug, Default)]
pub struct Surroundings {
    pub env: headers::Settings,
    /// Relative to the config file's folder.
    pub cwd: PathBuf,
    /// What no item may attach.
    pub private: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Missed {
    /// The latest one runs.
    #[default]
    Once,
    /// None runs.
    Skip,
}
