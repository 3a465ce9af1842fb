//! Events at the times that a crontab expression names.

mod alarm;
mod config;
mod cursor;
mod discover;
mod files;
mod settings;
mod ticker;
mod timetable;

pub use config::ScheduleConfig;
pub use settings::{Missed, Surroundings};
pub use ticker::Ticker;
pub use timetable::{Timetable, parse_cron, parse_zone};
