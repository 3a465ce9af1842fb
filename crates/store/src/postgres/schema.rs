//! Brings the database's tables to this release's version.

use futures_util::FutureExt;
use nightdesk_core::store::upgrade_mark;
use nightdesk_host::task;

use super::database::{Database, LOCKS, describe};
use super::node::SESSION_PREFIX;
use crate::{FORMAT, OpenError};

/// A released script never changes.
const MIGRATIONS: [&str; FORMAT as usize] = [
    include_str!("migrations/1.sql"),
    include_str!("migrations/2.sql"),
];

const ANY_NODE_RUNS: &str = "
    SELECT EXISTS (
        SELECT FROM nodes JOIN pg_stat_activity ON application_name = $1::text || id
        WHERE datname = current_database()
    )";

const MARK: &str = "INSERT INTO documents VALUES ($1, '{}', NULL) ON CONFLICT DO NOTHING";

pub async fn migrate(database: &Database) -> Result<(), OpenError> {
    let failed = |error| OpenError::Database(describe(&error));
    let (client, connection) = database.connect().await.map_err(OpenError::Database)?;
    task::spawn(connection.map(drop));
    // Nodes that start together take turns here. An early return rolls everything back.
    let begin = format!(
        "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL statement_timeout = 0;
         SELECT pg_advisory_xact_lock({LOCKS}, -1)"
    );
    client.batch_execute(&begin).await.map_err(failed)?;
    let facts = "SELECT current_setting('server_encoding'),
        EXISTS (SELECT FROM pg_namespace WHERE nspname = 'nightdesk'),
        EXISTS (SELECT FROM pg_tables WHERE schemaname = 'nightdesk' AND tablename = 'format')";
    let facts = client.query_one(facts, &[]).await.map_err(failed)?;
    let (encoding, has_schema, has_tables): (&str, bool, bool) =
        (facts.get(0), facts.get(1), facts.get(2));
    if !matches!(encoding, "UTF8" | "SQL_ASCII") {
        let cause = format!("its encoding is {encoding}, and must be UTF8");
        return Err(OpenError::Database(cause));
    }
    if !has_schema {
        client
            .batch_execute("CREATE SCHEMA nightdesk")
            .await
            .map_err(failed)?;
    }
    if !has_tables {
        let create =
            "CREATE TABLE format (version integer NOT NULL); INSERT INTO format VALUES (0)";
        client.batch_execute(create).await.map_err(failed)?;
    }
    let version = client.query_one("SELECT version FROM format", &[]).await;
    let found = version
        .and_then(|row| row.try_get(0).map(i32::unsigned_abs))
        .map_err(failed)?;
    let known = FORMAT;
    // A node of the older release would fail each run whose journal it cannot read.
    if (1..known).contains(&found) {
        let answer = client.query_one(ANY_NODE_RUNS, &[&SESSION_PREFIX]).await;
        if answer.map_err(failed)?.get(0) {
            return Err(OpenError::OlderNodes { found, known });
        }
        let marked = client.execute(MARK, &[&upgrade_mark().as_str()]).await;
        marked.map_err(failed)?;
    }
    let scripts = MIGRATIONS.get(found as usize..);
    for script in scripts.ok_or(OpenError::Newer { found, known })? {
        let step = format!("{script}; UPDATE format SET version = {known}");
        client.batch_execute(&step).await.map_err(failed)?;
    }
    client.batch_execute("COMMIT").await.map_err(failed)
}
