//! Schedules: their times, what becomes of each slot, and `discover`.

mod daemon;
mod discover;
mod folders;
pub mod ledger;
mod slots;
mod times;

use nightdesk_triggers::schedule::ScheduleConfig;
use serde_json::Value;

fn schedule(keys: Value) -> ScheduleConfig {
    serde_json::from_value(keys).unwrap()
}
