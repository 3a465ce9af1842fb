//! Figures for Prometheus, and traces for OTLP. No run ever waits for them.

mod export;
mod gauges;
mod spans;

pub use export::export_traces;
pub use gauges::scrape;
