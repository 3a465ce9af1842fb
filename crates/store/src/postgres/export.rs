//! Streams every table out of one snapshot, on a connection of its own.

use std::pin::pin;

use futures_util::FutureExt;
use futures_util::TryStreamExt;
use nightdesk_core::store::{Holder, StoreError};
use nightdesk_host::store::{Item, SavedRun};
use nightdesk_host::task;
use tokio::sync::mpsc;
use tokio_postgres::Row;
use tokio_util::task::AbortOnDropHandle;

use super::columns::{self, run_id, value};
use super::database::{Database, Failure};
use crate::stored::{Result, from_nanos};

const BEGIN: &str = "
    BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
    SET LOCAL statement_timeout = 0;
    SET LOCAL idle_in_transaction_session_timeout = 0";

const HOLDS: &str = "
    SELECT owner, run, NULL AS until FROM run_holds
    UNION ALL SELECT owner, NULL, until FROM timed_holds ORDER BY owner, run, until";

type Table = (&'static str, fn(&Row) -> Result<Item>);

const TABLES: [Table; 7] = [
    ("SELECT * FROM documents ORDER BY key", |row| {
        columns::document(row).map(|(key, document)| document.exported(key))
    }),
    ("SELECT * FROM records ORDER BY run, index", |row| {
        let (run, index, value) = (run_id(row)?, index(row), value(row)?);
        Ok(Item::Record { run, index, value })
    }),
    ("SELECT * FROM messages ORDER BY run, index", |row| {
        let (run, index, value) = (run_id(row)?, index(row), value(row)?);
        Ok(Item::Message { run, index, value })
    }),
    ("SELECT * FROM blobs ORDER BY run, key", |row| {
        let (run, (name, content)) = (run_id(row)?, columns::blob(row)?);
        Ok(Item::Blob { run, name, content })
    }),
    ("SELECT saved FROM runs ORDER BY id", |row| {
        columns::saved(row).map(SavedRun::exported)
    }),
    (HOLDS, |row| {
        let by = match row.get::<_, Option<&str>>("run") {
            Some(run) => Holder::Run(run.parse().map_err(StoreError::Unreadable)?),
            None => Holder::Until(from_nanos(row.get("until"))),
        };
        run_id(row).map(|owner| Item::Hold { owner, by })
    }),
    ("SELECT saved FROM deliveries ORDER BY id", |row| {
        columns::saved(row).map(Item::Delivery)
    }),
];

fn index(row: &Row) -> u32 {
    row.get::<_, i64>("index") as u32
}

pub async fn export(database: &Database, items: mpsc::Sender<Item>) -> Result<(), Failure> {
    database.unless_silent(send_all(database, items)).await?
}

async fn send_all(database: &Database, items: mpsc::Sender<Item>) -> Result<(), Failure> {
    let (client, connection) = database.connect().await.map_err(StoreError::Failing)?;
    let _connection = AbortOnDropHandle::new(task::spawn(connection.map(drop)));
    client.batch_execute(BEGIN).await?;
    for (statement, read) in TABLES {
        let mut rows = pin!(client.query_raw(statement, [0; 0]).await?);
        while let Some(row) = rows.try_next().await? {
            if items.send(read(&row)?).await.is_err() {
                return Ok(());
            }
        }
    }
    Ok(())
}
