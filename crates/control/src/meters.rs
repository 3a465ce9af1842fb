//! What this process has done since it started, counted from the records that it writes.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use nightdesk_config::Config;
use nightdesk_core::id::RunId;
use nightdesk_core::run::{CallOutcome, Entry, Finished, ModelFailure, Record};
use nightdesk_core::store::{RunRow, Status};
use nightdesk_core::tool::own::Own;
use nightdesk_core::usage::Usage;
use prometheus::core::Collector;
use prometheus::{CounterVec, HistogramOpts, HistogramVec, IntCounter, Opts, Registry};
use strum::VariantArray;
use tokio::sync::mpsc;

const SECONDS: [f64; 13] = [
    0.01, 0.05, 0.25, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 180.0, 600.0, 3600.0, 86400.0,
];
/// Stands for every name that a model made up, so that it cannot add series.
const OTHER_TOOL: &str = "(other)";

pub struct Meters {
    pub registry: Registry,
    pub traces_dropped: IntCounter,
    runs_ended: CounterVec,
    run_seconds: HistogramVec,
    queue_seconds: HistogramVec,
    model_calls: CounterVec,
    model_seconds: HistogramVec,
    tokens: CounterVec,
    dollars: CounterVec,
    tool_calls: CounterVec,
    tool_seconds: HistogramVec,
    seen: Mutex<Seen>,
}

/// What a later record needs from an earlier one.
#[derive(Default)]
struct Seen {
    /// The model that each run is waiting for.
    asked: HashMap<RunId, String>,
    started_tools: HashSet<String>,
}

pub fn register<C: Collector + Clone + 'static>(
    registry: &Registry,
    metric: prometheus::Result<C>,
) -> C {
    metric
        .and_then(|metric| registry.register(Box::new(metric.clone())).map(|()| metric))
        .expect("metrics' names are constants, valid and distinct")
}

impl Default for Meters {
    fn default() -> Self {
        let registry = Registry::new();
        let counter = |name: &str, help: &str, labels: &[&str]| {
            register(&registry, CounterVec::new(Opts::new(name, help), labels))
        };
        let timer = |name: &str, help: &str, label: &str| {
            let options = HistogramOpts::new(name, help).buckets(SECONDS.to_vec());
            register(&registry, HistogramVec::new(options, &[label]))
        };
        Self {
            runs_ended: counter(
                "nightdesk_runs_ended_total",
                "Runs that ended.",
                &["trigger", "status"],
            ),
            run_seconds: timer(
                "nightdesk_run_duration_seconds",
                "From a run's event to its ending, waits included.",
                "agent",
            ),
            queue_seconds: timer(
                "nightdesk_run_start_delay_seconds",
                "From a run's event until it began.",
                "agent",
            ),
            model_calls: counter(
                "nightdesk_model_calls_total",
                "Calls of models.",
                &["model", "outcome"],
            ),
            model_seconds: timer(
                "nightdesk_model_call_duration_seconds",
                "How long models took to reply.",
                "model",
            ),
            tokens: counter(
                "nightdesk_tokens_total",
                "Tokens used. Those of type cached are not also counted as input.",
                &["agent", "model", "type"],
            ),
            dollars: counter(
                "nightdesk_spend_usd_total",
                "US dollars spent on models that have a price.",
                &["agent", "model"],
            ),
            tool_calls: counter(
                "nightdesk_tool_calls_total",
                "Calls of tools.",
                &["tool", "outcome"],
            ),
            tool_seconds: timer(
                "nightdesk_tool_call_duration_seconds",
                "How long tools took.",
                "tool",
            ),
            traces_dropped: register(
                &registry,
                IntCounter::new(
                    "nightdesk_traces_dropped_total",
                    "Runs whose traces could not be sent.",
                ),
            ),
            seen: Mutex::default(),
            registry,
        }
    }
}

impl Meters {
    pub fn observe(&self, row: &RunRow, entry: &Entry) {
        let since_event = |histogram: &HistogramVec| {
            let age = entry.at.duration_since(row.created).as_secs_f64();
            histogram
                .with_label_values(&[&row.agent])
                .observe(age.max(0.0));
        };
        match &entry.record {
            Record::Began(_) => since_event(&self.queue_seconds),
            Record::Asking { model, .. } => drop(self.seen().asked.insert(row.id, model.clone())),
            Record::Replied { usage, millis, .. } => {
                if let Some(model) = self.model_call(row, "replied", *usage) {
                    let timer = self.model_seconds.with_label_values(&[model]);
                    timer.observe(seconds(*millis));
                }
            }
            Record::ModelFailed { failure, usage, .. } => {
                self.model_call(row, failure_name(*failure), *usage);
            }
            Record::CallStarted { tool, .. } => {
                drop(self.seen().started_tools.replace(tool.clone()))
            }
            Record::CallFinished(finished) => self.tool_call(finished),
            Record::Ended(ending) => {
                self.seen().asked.remove(&row.id);
                let status = Status::from(ending.outcome).to_string();
                self.runs_ended
                    .with_label_values(&[&row.trigger, &status])
                    .inc();
                since_event(&self.run_seconds);
            }
            _ => {}
        }
    }

    /// Prometheus sees no increase in a series that starts at one, so the first failure needs a zero.
    pub fn start_at_zero(&self, config: &Config) {
        for trigger in config.triggers.keys() {
            for status in Status::VARIANTS.iter().filter(|it| it.has_ended()) {
                self.runs_ended
                    .with_label_values(&[trigger, &status.to_string()]);
            }
        }
    }

    /// `None` if this process made no call: the model was paused, or another process was asking.
    fn model_call(&self, row: &RunRow, outcome: &str, usage: Usage) -> Option<String> {
        let model = self.seen().asked.remove(&row.id)?;
        self.model_calls.with_label_values(&[&model, outcome]).inc();
        let uncached = usage.input_tokens.saturating_sub(usage.cached_tokens);
        for (kind, count) in [
            ("input", uncached),
            ("cached", usage.cached_tokens),
            ("output", usage.output_tokens),
        ] {
            self.tokens
                .with_label_values(&[&row.agent, &model, kind])
                .inc_by(count as f64);
        }
        self.dollars
            .with_label_values(&[&row.agent, &model])
            .inc_by(f64::from(usage.usd).max(0.0));
        Some(model)
    }

    fn tool_call(&self, finished: &Finished) {
        let name = finished.tool.as_str();
        let is_real = name.parse::<Own>().is_ok() || self.seen().started_tools.contains(name);
        let tool = if is_real { name } else { OTHER_TOOL };
        self.tool_calls
            .with_label_values(&[tool, outcome_name(finished.outcome)])
            .inc();
        self.tool_seconds
            .with_label_values(&[tool])
            .observe(seconds(finished.millis));
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn seconds(millis: u64) -> f64 {
    millis as f64 / 1e3
}

pub fn failure_name(failure: ModelFailure) -> &'static str {
    match failure {
        ModelFailure::Outage => "outage",
        ModelFailure::Lost => "lost",
        ModelFailure::TooLong => "too_long",
        ModelFailure::Rejected => "rejected",
        ModelFailure::OutOfTime => "out_of_time",
    }
}

pub fn outcome_name(outcome: CallOutcome) -> &'static str {
    match outcome {
        CallOutcome::Worked => "worked",
        CallOutcome::Failed => "failed",
        CallOutcome::Unknown => "unknown",
    }
}

#[derive(Default)]
pub struct Telemetry {
    pub meters: Meters,
    /// Takes the runs that have ended, once a daemon exports traces.
    pub ended: OnceLock<mpsc::Sender<RunId>>,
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
