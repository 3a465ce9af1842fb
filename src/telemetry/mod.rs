//! Traces for OTLP. No run ever waits for them.

mod export;
mod spans;

pub use export::export_traces;
