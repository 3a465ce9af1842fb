//! The report, on request and on its schedule.

use axum::Json;
use axum::extract::Query;
use nightdesk_config::DEFAULT_REPORT_PERIOD;
use nightdesk_core::report::{self, Report};
use nightdesk_core::units::Period;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Access, Reply, Shared};
use crate::api_error::ApiError;
use crate::app::App;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, clap::Args)]
pub struct ReportQuery {
    /// How far back it goes, in whole days; 28d if not given
    #[arg(long, value_name = "PERIOD")]
    pub since: Option<Period>,
    /// Only this agent or workflow
    #[arg(long, value_name = "NAME")]
    pub agent: Option<String>,
}

pub async fn show(app: Shared, access: Access, Query(query): Query<ReportQuery>) -> Reply<Report> {
    let (policy, period) = (
        &app.wiring().components.policy,
        query.since.unwrap_or(DEFAULT_REPORT_PERIOD),
    );
    let report = (app.decider).read(|facts, env| Report::of(period.0, policy, facts, env.now));
    let mut report = report.await?;
    report.agents.retain(|it| access.covers(&it.agent));
    if let Some(name) = &query.agent {
        let known = report.agents.iter().map(|it| &it.agent);
        if !known.clone().any(|it| it == name) {
            return Err(ApiError::unknown("agent", name, known));
        }
        report.agents.retain(|it| it.agent == *name);
    }
    Ok(Json(report))
}

pub async fn deliver_if_due(app: &App) -> anyhow::Result<()> {
    let wiring = app.wiring();
    let Some(config) = &wiring.config.daemon.report else {
        return Ok(());
    };
    let Some(slot) = config.timetable()?.latest(app.now()) else {
        return Ok(());
    };
    let (period, policy) = (
        config.since.unwrap_or(DEFAULT_REPORT_PERIOD).0,
        &wiring.components.policy,
    );
    let deliver = app.decider.apply(|facts, env| {
        report::deliver_if_due(slot, period, &config.deliver, policy, facts, env)
    });
    Ok(deliver.await?)
}
