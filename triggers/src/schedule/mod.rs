//! Events at the times that a crontab expression names.

mod alarm;
mod config;
mod cursor;
mod discover;
mod settings;
mod ticker;
mod timetable;

pub use config::ScheduleConfig;
pub use settings::Missed;
pub use ticker::Ticker;
