//! The report's page.

use axum::extract::Query;
use minijinja::value::Serde;
use minijinja::{Value, context};
use nightdesk_config::DEFAULT_REPORT_PERIOD;
use nightdesk_control::admin::report::{self, ReportQuery};
use nightdesk_control::admin::{Access, Shared};
use nightdesk_core::report::{AgentReport, Figures, Share};

use super::render::{Page, render};

pub async fn show(app: Shared, access: Access, Query(query): Query<ReportQuery>) -> Page {
    let since = query.since.unwrap_or(DEFAULT_REPORT_PERIOD).to_string();
    let report = report::show(app, access, Query(query)).await?.0;
    let agent = |it: &AgentReport| {
        let weeks = it
            .weeks
            .iter()
            .map(|week| row(&week.from.strftime("%b %-d").to_string(), &week.figures));
        context! { name => &it.agent, weeks => Vec::from_iter(weeks), total => row("All", &it.total) }
    };
    let values = context! {
        since,
        title => report.title(),
        agents => Vec::from_iter(report.agents.iter().map(agent)),
    };
    Ok(render("report.html", values))
}

fn row(label: &str, figures: &Figures) -> Value {
    let words = context! {
        drafts => figures.drafts.unchanged.map(Share::words),
        calls => figures.calls.unchanged.map(Share::words),
    };
    context! { label, words, wait => figures.mean_wait(), ..Value::from(Serde(figures)) }
}
