//! Events at the times that a crontab expression names.

mod alarm;
mod config;
mod cursor;
mod discover;
mod ticker;
mod timetable;

pub use config::{Missed, ScheduleConfig};
pub use ticker::Ticker;
