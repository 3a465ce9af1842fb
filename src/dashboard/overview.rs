//! The first page: what needs a person, what happened, and what it cost. Every read is a counter or
//! the head of an index, so stored runs do not slow it.

use std::time::Duration;

use axum::extract::Query;
use minijinja::context;
use minijinja::value::Serde;
use nightdesk_core::store::{DeliveryState, Status};

use super::chart::Chart;
use super::pages::Asked;
use super::render::{Page, render};
use crate::admin::{Access, DeliveryQuery, Overview, RunQuery, Shared, days, outbox, people, runs};

const DAYS: u32 = 14;
const REQUESTS_SHOWN: usize = 10;
const ROWS_SHOWN: usize = 5;
/// Long enough to be there after a weekend.
const FAILURE_IS_NEWS_FOR: Duration = Duration::from_hours(3 * 24);

pub async fn show(app: Shared, access: Access) -> Page {
    let latest = |status| {
        let query = RunQuery {
            status,
            limit: Some(ROWS_SHOWN),
            ..RunQuery::default()
        };
        runs::list(app.clone(), access.clone(), Query(query))
    };
    let dead = DeliveryQuery {
        state: Some(DeliveryState::Dead),
        limit: Some(ROWS_SHOWN),
    };
    let (requests, mut failed, recent, dead) = tokio::try_join!(
        people::requests(app.clone(), access.clone()),
        latest(Some(Status::Failed)),
        latest(None),
        outbox::list(app.clone(), access.clone(), Query(dead)),
    )?;
    let (status, days) = tokio::try_join!(
        Overview::read(&app, &access),
        days::latest(&app, &access, DAYS)
    )?;

    let requests = requests.0.into_iter().take(REQUESTS_SHOWN);
    failed.retain(|run| run.ended > Some(app.now() - FAILURE_IS_NEWS_FOR));
    let wiring = app.wiring();
    let agents = wiring
        .config
        .agents
        .iter()
        .filter(|(name, _)| access.covers(name));
    let spend =
        agents.filter_map(|(name, agent)| Chart::of_spend(&days, name, &agent.permissions.limits));
    let of_runs = (!access.is_limited()).then(|| Chart::of_runs(&days));
    let charts: Vec<Chart> = of_runs.into_iter().chain(spend).collect();
    let values = context! {
        requests => Serde(requests.map(Asked::from).collect::<Vec<_>>()),
        failed => Serde(failed.0),
        recent => Serde(recent.0),
        dead => Serde(dead.0),
        status => Serde(status),
        charts => Serde(charts),
    };
    Ok(render("overview.html", values))
}
