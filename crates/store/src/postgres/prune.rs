//! Removes what has outlived its use, while other nodes commit and prune.
//!
//! Runs and holds are locked by one statement and removed by later ones. A statement sees only what
//! was committed when it began, so a single one could miss a hold that came just before its lock.

use jiff::Timestamp;
use nightdesk_core::id::RunId;
use tokio_postgres::Row;

use super::columns::limit;
use super::database::{Database, Failure, LOCKS, Query, sql};
use crate::stored::{PRUNE_BATCH, Result, nanos};

const LOCK_RUNS: &str = "
    SELECT id FROM runs old WHERE ended < $1
    AND (SELECT bool_and(state IN ('sent', 'dropped')) FROM deliveries WHERE run = old.id) IS NOT FALSE
    AND (SELECT ended IS NOT NULL FROM runs WHERE id = old.parent) IS NOT FALSE
    ORDER BY ended LIMIT $2 FOR UPDATE SKIP LOCKED";

const LOCK_ENDED: &str =
    "SELECT id FROM runs WHERE id = ANY($1) AND ended IS NOT NULL ORDER BY id FOR UPDATE";

const DROP_UNSENT: &str = "DELETE FROM deliveries WHERE run = ANY($1)";

/// The blobs of runs that nothing holds go at once. Every other owner that these runs concern gets
/// an expired hold, whose removal decides. The update only locks a hold that is there already.
const RELEASE_BLOBS: &str = "
    WITH owners AS (
        SELECT id, coalesce(
            (SELECT true FROM run_holds WHERE owner = id LIMIT 1),
            (SELECT true FROM timed_holds WHERE owner = id LIMIT 1),
            false
        ) AS is_held FROM unnest($1::text[]) id
    ),
    unshared AS (DELETE FROM blobs WHERE run = ANY(ARRAY(SELECT id FROM owners WHERE NOT is_held))),
    released AS (DELETE FROM run_holds WHERE run = ANY($1) RETURNING owner)
    INSERT INTO timed_holds
    SELECT owner, 0 FROM released UNION SELECT id, 0 FROM owners WHERE is_held ORDER BY 1
    ON CONFLICT (owner, until) DO UPDATE SET until = excluded.until";

const PRUNE_RUNS: &str = "
    WITH gone AS (DELETE FROM runs WHERE id = ANY($1) RETURNING status, trigger),
    their_records AS (DELETE FROM records WHERE run = ANY($1)),
    their_deliveries AS (DELETE FROM deliveries WHERE run = ANY($1) AND state NOT IN ('pending', 'dead'))
    INSERT INTO tallies
    SELECT status, trigger, -count(*) FROM gone GROUP BY status, trigger ORDER BY status, trigger
    ON CONFLICT (shelf, trigger) DO UPDATE SET runs = tallies.runs + excluded.runs";

/// Also takes the lock on the owner's name, which a commit has while it adds a hold.
const LOCK_HOLDS: &str = "
    SELECT owner, until FROM (
        SELECT owner, until FROM timed_holds WHERE until <= $1
        ORDER BY until, owner LIMIT $2 FOR UPDATE SKIP LOCKED
    ) expired WHERE pg_try_advisory_xact_lock($3, hashtext(owner) & 1023)";

const PRUNE_HOLDS: &str = "
    DELETE FROM timed_holds WHERE owner = ANY($1) AND until <= (SELECT max(t) FROM unnest($2::bigint[]) t)
    AND (owner, until) IN (SELECT * FROM unnest($1::text[], $2::bigint[]))";

const PRUNE_BLOBS: &str = "
    DELETE FROM blobs WHERE run = ANY(ARRAY(
        SELECT name FROM unnest($1::text[]) name WHERE coalesce(
            (SELECT true FROM runs WHERE id = name),
            (SELECT true FROM run_holds WHERE owner = name LIMIT 1),
            (SELECT true FROM timed_holds WHERE owner = name LIMIT 1)
        ) IS NULL
    ))";

const PRUNE_DELIVERIES: &str = "
    DELETE FROM deliveries WHERE id = ANY(ARRAY(
        SELECT id FROM deliveries WHERE state IN ('sent', 'dropped') AND run IS NULL AND due < $1
        ORDER BY due LIMIT $2 FOR UPDATE SKIP LOCKED
    )) RETURNING true";

const PRUNE_DOCUMENTS: &str = "
    DELETE FROM documents WHERE key = ANY(ARRAY(
        SELECT key FROM documents WHERE expires <= $1 ORDER BY expires LIMIT $2 FOR UPDATE SKIP LOCKED
    )) RETURNING true";

pub async fn prune(database: &Database, before: Timestamp, now: Timestamp) -> Result<usize> {
    let batch = |statement, time| sql(statement).bind(nanos(time)).bind(limit(PRUNE_BATCH));

    let runs = lock_and_remove(database, batch(LOCK_RUNS, before), |rows| {
        [RELEASE_BLOBS, PRUNE_RUNS].map(|statement| sql(statement).bind(ids(rows)))
    });
    let runs = runs.await?;
    let holds = lock_and_remove(database, batch(LOCK_HOLDS, now).bind(LOCKS), |rows| {
        let times = Vec::from_iter(rows.iter().map(|row| row.get::<_, i64>("until")));
        [
            sql(PRUNE_HOLDS).bind(ids(rows)).bind(times),
            sql(PRUNE_BLOBS).bind(ids(rows)),
        ]
    });
    let holds = holds.await?;
    let rest = [batch(PRUNE_DELIVERIES, before), batch(PRUNE_DOCUMENTS, now)];
    let [deliveries, documents] = database.all(rest).await?;
    Ok(runs + holds + deliveries.len() + documents.len())
}

pub async fn remove(database: &Database, runs: &[RunId]) -> Result<usize> {
    let removed = lock_and_remove(database, sql(LOCK_ENDED).bind_all(runs), |rows| {
        [RELEASE_BLOBS, PRUNE_RUNS, DROP_UNSENT].map(|statement| sql(statement).bind(ids(rows)))
    });
    Ok(removed.await?)
}

fn ids(rows: &[Row]) -> Vec<String> {
    rows.iter().map(|row| row.get(0)).collect()
}

/// One transaction. Says how many rows `lock` found.
async fn lock_and_remove<const N: usize>(
    database: &Database,
    lock: Query,
    remove: impl FnOnce(&[Row]) -> [Query; N],
) -> Result<usize, Failure> {
    let session = database.session().await?;
    let begin = [sql("BEGIN ISOLATION LEVEL READ COMMITTED"), lock];
    let rows = session.send(&begin).await?.pop().unwrap_or_default();
    let mut queries = Vec::new();
    if !rows.is_empty() {
        queries.extend(remove(&rows));
    }
    queries.push(sql("COMMIT"));
    session.send(&queries).await?;
    session.finish();
    Ok(rows.len())
}
