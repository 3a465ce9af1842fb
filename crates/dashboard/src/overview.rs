//! The first page: what needs a person, what happened, and what it cost. Every read is a counter or
//! the head of an index, so stored runs do not slow it.

use axum::extract::Query;
use futures_util::future::try_join_all;
use minijinja::context;
use minijinja::value::Serde;
use nightdesk_control::admin::{
    Access, DeliveryQuery, Overview, RunQuery, Shared, days, outbox, people, runs,
};
use nightdesk_control::api_error::ApiError;
use nightdesk_core::keys;
use nightdesk_core::operator::FAILURE_IS_NEWS_FOR;
use nightdesk_core::outbox::RunView;
use nightdesk_core::store::{DeliveryState, RunFilter, Status};

use super::chart::Chart;
use super::render::{Page, render};
use super::request::Card;
use super::thread::Paused;

const DAYS: u32 = 14;
const REQUESTS_SHOWN: usize = 10;
const ROWS_SHOWN: usize = 5;
const FAILURES_PER_READ: usize = 50;

pub async fn show(app: Shared, access: Access) -> Page {
    let latest = RunQuery {
        limit: Some(ROWS_SHOWN),
        ..RunQuery::default()
    };
    let dead = DeliveryQuery {
        state: Some(DeliveryState::Dead),
        limit: Some(ROWS_SHOWN),
    };
    let (requests, failed, recent, dead) = tokio::try_join!(
        people::requests(app.clone(), access.clone()),
        failures(&app, &access),
        runs::list(app.clone(), access.clone(), Query(latest)),
        outbox::list(app.clone(), access.clone(), Query(dead)),
    )?;
    let (status, days) = tokio::try_join!(
        Overview::read(&app, &access),
        days::latest(&app, &access, DAYS)
    )?;

    let requests = requests.0.into_iter().take(REQUESTS_SHOWN);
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
    let paused = status.paused.iter().map(|it| Paused::of(&app, it.clone()));
    let paused = try_join_all(paused).await?;
    let values = context! {
        paused => Serde(paused),
        requests => Serde(requests.map(Card::from).collect::<Vec<_>>()),
        failed => Serde(failed),
        recent => Serde(recent.0),
        dead => Serde(dead.0),
        status => Serde(status),
        charts => Serde(charts),
    };
    Ok(render("overview.html", values))
}

/// The newest failures of real runs that are still news, and that nobody has dismissed.
async fn failures(app: &Shared, access: &Access) -> Result<Vec<RunView>, ApiError> {
    let mut filter = RunFilter {
        status: Some(Status::Failed),
        limit: FAILURES_PER_READ,
        ..RunFilter::default()
    };
    let mut found = Vec::new();
    loop {
        let mut rows = access.runs(app, &filter).await?;
        filter.before = rows.last().map(|row| row.id);
        rows.retain(|row| row.ended > Some(app.now() - FAILURE_IS_NEWS_FOR));
        let keys = Vec::from_iter(rows.iter().map(|row| keys::dismissed(row.id, row.records)));
        for (row, dismissal) in rows.iter().zip(app.store.get(&keys).await?) {
            if dismissal.is_none() && !row.is_dry && found.len() < ROWS_SHOWN {
                found.push(app.view(row).await?);
            }
        }
        if rows.is_empty() || found.len() == ROWS_SHOWN {
            return Ok(found);
        }
    }
}
