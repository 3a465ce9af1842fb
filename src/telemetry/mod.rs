//! Figures for Prometheus, traces for OTLP, and each day's totals. No run ever waits for them.

mod config;
pub mod days;
mod export;
mod gauges;
mod meters;
mod spans;

use std::sync::OnceLock;

use nightdesk_core::id::RunId;
use nightdesk_core::run::{Entry, Record};
use nightdesk_core::store::RunRow;
use tokio::sync::mpsc;

use self::meters::Meters;

pub use config::TracesConfig;
pub use export::export_traces;
pub use gauges::scrape;

#[derive(Default)]
pub struct Telemetry {
    meters: Meters,
    /// Takes the runs that have ended, once a daemon exports traces.
    ended: OnceLock<mpsc::Sender<RunId>>,
}

impl Telemetry {
    /// For each record as it is made; for `Ended`, once it is stored.
    pub fn observe(&self, row: &RunRow, entry: &Entry) {
        self.meters.observe(row, entry);
        if let (Record::Ended(_), Some(ended)) = (&entry.record, self.ended.get())
            && ended.try_send(row.id).is_err()
        {
            self.meters.traces_dropped.inc();
        }
    }
}
