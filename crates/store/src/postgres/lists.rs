//! Reads that look at more than one row.

use nightdesk_core::id::RunId;
use nightdesk_core::outbox::alerts;
use nightdesk_core::store::{
    Counts, Delivery, DeliveryFilter, DeliveryState, RunFilter, RunRow, Status,
};
use nightdesk_host::store::SavedRun;
use strum::VariantArray;

use super::columns::{self, each, limit};
use super::database::{Database, sql};
use crate::stored::{Result, StatusGroup, from_nanos};

/// The newest of each status and trigger, merged.
const NEWEST_RUNS: &str = "
    SELECT saved FROM runs WHERE id = ANY(ARRAY(
        SELECT id
        FROM unnest($1::text[]) wanted,
        (SELECT DISTINCT trigger AS name FROM tallies WHERE coalesce(trigger = $2, true)) triggers,
        LATERAL (
            SELECT id FROM runs WHERE status = wanted AND trigger = name AND id <= $3
            ORDER BY id DESC NULLS LAST LIMIT $4
        ) newest
        ORDER BY id DESC LIMIT $4
    )) ORDER BY id DESC";

const NEWEST_DELIVERIES: &str = "
    SELECT saved FROM unnest($1::text[]) wanted, LATERAL (
        SELECT saved, created, id FROM deliveries WHERE state = wanted
        ORDER BY created DESC, id DESC LIMIT $2
    ) newest ORDER BY created DESC, id DESC LIMIT $2";

const RUN_COUNTS: &str = "
    SELECT shelf, sum(runs)::bigint, NULL::bigint FROM tallies GROUP BY shelf
    UNION ALL
    SELECT status, count(*), min(created) FROM runs
    WHERE status IN ('queued', 'running', 'waiting') GROUP BY status";

pub async fn runs(database: &Database, filter: &RunFilter) -> Result<Vec<RunRow>> {
    let Some(highest) = filter
        .before
        .map_or(Some(u128::MAX), |id| id.0.checked_sub(1))
    else {
        return Ok(Vec::new());
    };
    let statuses = filter
        .status
        .as_ref()
        .map_or(Status::VARIANTS, std::slice::from_ref);
    let query = match filter.parent {
        Some(parent) => sql("SELECT saved FROM runs WHERE parent = $1 ORDER BY id DESC")
            .bind(parent.to_string()),
        None => sql(NEWEST_RUNS)
            .bind_all(statuses)
            .bind(filter.trigger.clone())
            .bind(RunId(highest).to_string())
            .bind(limit(filter.limit)),
    };
    let runs = each::<SavedRun>(&database.rows(query).await?, columns::saved)?;
    let rows = runs.into_iter().map(|run| run.row);
    Ok(rows
        .filter(|row| filter.matches(row))
        .take(filter.limit)
        .collect())
}

pub async fn deliveries(database: &Database, filter: &DeliveryFilter) -> Result<Vec<Delivery>> {
    let states = filter
        .state
        .as_ref()
        .map_or(DeliveryState::VARIANTS, std::slice::from_ref);
    let query = match (&filter.id, filter.run) {
        (Some(id), _) => sql("SELECT saved FROM deliveries WHERE id = $1").bind(id.to_string()),
        (None, Some(run)) => {
            sql("SELECT saved FROM deliveries WHERE run = $1").bind(run.to_string())
        }
        (None, None) => sql(NEWEST_DELIVERIES)
            .bind_all(states)
            .bind(limit(filter.limit)),
    };
    Ok(filter.select(each(&database.rows(query).await?, columns::saved)?))
}

pub async fn unfinished(database: &Database, trigger: Option<&str>) -> Result<u64> {
    let sum = sql(
        "SELECT sum(runs)::bigint FROM tallies WHERE shelf = $1 AND coalesce(trigger = $2, true)",
    );
    let sum = sum
        .bind(StatusGroup::Unfinished.name())
        .bind(trigger.map(str::to_owned));
    Ok(columns::number(&database.rows(sum).await?).map_or(0, i64::unsigned_abs))
}

pub async fn counts(database: &Database) -> Result<Counts> {
    let deliveries = |state: DeliveryState| {
        sql("SELECT count(*) FROM deliveries WHERE state = $1").bind(state.to_string())
    };
    let queries = [
        sql(RUN_COUNTS),
        deliveries(DeliveryState::Pending),
        deliveries(DeliveryState::Dead),
        sql("SELECT count(*) FROM deliveries WHERE state = 'pending' AND channel = $1")
            .bind(alerts::QUEUE),
    ];
    let [runs, pending, dead, alerts] = database.all(queries).await?;
    let mut counts = Counts {
        pending_deliveries: columns::number(&pending).map_or(0, i64::unsigned_abs),
        queued_alerts: columns::number(&alerts).map_or(0, i64::unsigned_abs),
        dead_deliveries: columns::number(&dead).map_or(0, i64::unsigned_abs),
        ..Counts::default()
    };
    for row in runs {
        if let (Ok(status), count @ 1..) = (row.get::<_, &str>(0).parse(), row.get::<_, i64>(1)) {
            counts.runs.insert(status, count.unsigned_abs());
            if status == Status::Queued {
                counts.oldest_queued = Some(from_nanos(row.get(2)));
            }
        }
    }
    Ok(counts)
}
