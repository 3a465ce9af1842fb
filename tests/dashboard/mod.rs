//! The dashboard, metrics and traces.
