//! `/metrics`: this process's meters, and how things stand in the store at this moment.

use crate::admin::days::{self, Day};
use crate::admin::{Access, Overview};
use crate::app::App;
use crate::meters::register;
use jiff::Timestamp;
use nightdesk_config::Config;
use nightdesk_core::budget::Unit;
use nightdesk_core::intake::HealthStatus;
use prometheus::{GaugeVec, Opts, Registry, TextEncoder};
use strum::VariantArray;

#[derive(Default)]
struct Gauges(Registry);

/// In Prometheus's text format. It answers while the store fails, since that is worth knowing.
pub async fn scrape(app: &App) -> prometheus::Result<String> {
    let (wiring, meters, gauges) = (app.wiring(), &app.telemetry.meters, Gauges::default());
    let all = Access::ALL;
    let stored = tokio::try_join!(Overview::read(app, &all), days::latest(app, &all, 1));
    if let Ok((overview, days)) = &stored {
        gauges.of_work(overview, app.now());
        gauges.of_sources(overview, &wiring.config);
        days.iter()
            .for_each(|today| gauges.of_budgets(today, &wiring.config));
    }
    let is_up = stored.is_ok_and(|(overview, _)| overview.store_error.is_none());
    gauges.one(
        "nightdesk_store_up",
        "Whether the store can be read and written.",
        is_up.into(),
    );
    gauges.one(
        "nightdesk_start_time_seconds",
        "When this daemon started, in Unix time.",
        app.started.as_second() as f64,
    );
    gauges.by(
        "nightdesk_build_info",
        "Always 1.",
        "version",
        [(env!("CARGO_PKG_VERSION"), 1.0)],
    );
    meters.start_at_zero(&wiring.config);
    TextEncoder::new().encode_to_string(&[gauges.0.gather(), meters.registry.gather()].concat())
}

impl Gauges {
    fn of_work(&self, overview: &Overview, now: Timestamp) {
        let runs = overview.runs.iter();
        self.by(
            "nightdesk_runs",
            "Stored runs.",
            "status",
            runs.map(|(status, count)| (status, *count as f64)),
        );
        self.one(
            "nightdesk_backlog",
            "Runs that have not ended.",
            overview.backlog as f64,
        );
        let oldest = overview.oldest_queued.unwrap_or(now);
        self.one(
            "nightdesk_oldest_queued_age_seconds",
            "The age of the oldest queued run; 0 if there is none.",
            now.duration_since(oldest).as_secs_f64().max(0.0),
        );
        self.one(
            "nightdesk_open_requests",
            "Approvals, questions and drafts that wait for a person.",
            overview.approvals as f64,
        );
        self.by(
            "nightdesk_deliveries",
            "Deliveries that have not been sent.",
            "state",
            [
                ("pending", overview.pending_deliveries as f64),
                ("dead", overview.dead_deliveries as f64),
            ],
        );
        self.one(
            "nightdesk_pauses",
            "Triggers, agents and threads that an operator has paused.",
            overview.paused.len() as f64,
        );
    }

    fn of_sources(&self, overview: &Overview, config: &Config) {
        let triggers = overview.triggers.iter();
        self.by(
            "nightdesk_trigger_up",
            "Whether the trigger is neither failing nor broken.",
            "trigger",
            triggers.clone().map(|trigger| {
                let is_up = matches!(
                    trigger.health.health,
                    HealthStatus::New | HealthStatus::Good
                );
                (&trigger.name, is_up.into())
            }),
        );
        self.by(
            "nightdesk_trigger_last_event_timestamp_seconds",
            "When the trigger last had an event, in Unix time.",
            "trigger",
            triggers.filter_map(|trigger| {
                Some((&trigger.name, trigger.health.last_event?.as_second() as f64))
            }),
        );
        self.by(
            "nightdesk_model_up",
            "Whether the model is in service, and not paused after failures.",
            "model",
            config.models.keys().map(|name| {
                let is_up = overview.models.iter().all(|paused| paused.name != *name);
                (name, is_up.into())
            }),
        );
    }

    fn of_budgets(&self, today: &Day, config: &Config) {
        let used = self.family(
            "nightdesk_daily_budget_used_ratio",
            "The part of the agent's daily budget that is spent since midnight UTC.",
            &["agent", "unit"],
        );
        for (name, agent) in &config.agents {
            for unit in Unit::VARIANTS {
                if let (Some(spend), Some(limit @ 1..)) = (
                    today.spend.get(name),
                    unit.daily_limit(&agent.permissions.limits),
                ) {
                    used.with_label_values(&[name, &unit.to_string()])
                        .set(spend.in_unit(*unit) as f64 / limit as f64);
                }
            }
        }
    }

    fn one(&self, name: &str, help: &str, value: f64) {
        self.family(name, help, &[])
            .with_label_values::<&str>(&[])
            .set(value);
    }

    fn by(
        &self,
        name: &str,
        help: &str,
        label: &str,
        values: impl IntoIterator<Item = (impl ToString, f64)>,
    ) {
        let family = self.family(name, help, &[label]);
        for (labelled, value) in values {
            family.with_label_values(&[labelled.to_string()]).set(value);
        }
    }

    fn family(&self, name: &str, help: &str, labels: &[&str]) -> GaugeVec {
        register(&self.0, GaugeVec::new(Opts::new(name, help), labels))
    }
}
