//! The store in PostgreSQL, shared by any number of nodes.

mod address;
mod certificates;
mod columns;
mod database;
mod export;
mod heartbeat;
mod lists;
mod load;
mod node;
mod offers;
mod pooler;
mod prune;
mod save;
mod schema;
mod task;
mod tls;
mod writer;

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use jiff::Timestamp;
use nightdesk_core::id::RunId;
use nightdesk_core::store::{
    Claim, Claims, Commit, Counts, Delivery, DeliveryFilter, DueDeliveries, Json, Key, RunFilter,
    RunRow, Turn,
};
use nightdesk_host::clock::Clock;
use nightdesk_host::store::{Item, SavedRun, Store, Wakeups};
use nightdesk_host::task::spawn;
use tokio::sync::{mpsc, watch};
use tokio::time::Instant;
use tokio_postgres::Row;
use tokio_util::task::AbortOnDropHandle;

use crate::OpenError;
use crate::stored::{Result, nanos};
use columns::each;
use database::{Database, Query, sql};
use heartbeat::Heartbeat;
use node::{Node, SESSION_PREFIX};
use task::{Task, Wanted};
use writer::Writer;

pub use address::place;

/// Keys are printable ASCII, so those that are built on a prefix lie below it plus DEL.
const SCAN: &str = "
    SELECT key, value, expires FROM documents
    WHERE key >= $1 AND key < $1 || chr(127) AND coalesce(expires > $2, true) ORDER BY key LIMIT $3";

const UNFINISHED_AGENTS: &str = "
    SELECT agent FROM (
        SELECT agent FROM runs WHERE status IN ('queued', 'running', 'waiting') OFFSET 0
    ) unfinished GROUP BY agent ORDER BY agent";

pub struct Postgres {
    node: Arc<Node>,
    clock: Arc<dyn Clock>,
    wakeups: Arc<Wakeups>,
    background: [AbortOnDropHandle<()>; 2],
}

impl Postgres {
    pub async fn open(url: &str, clock: Arc<dyn Clock>) -> Result<Self, OpenError> {
        let id = fastrand::i64(1..);
        let database = Database::new(url, &format!("{SESSION_PREFIX}{id}"));
        let database =
            Arc::new(database.map_err(|error| OpenError::Database(format!("{error:#}")))?);
        (pooler::require_sessions(&database).await).map_err(OpenError::Database)?;
        schema::migrate(&database).await?;

        let wakeups = Arc::<Wakeups>::default();
        let heartbeat = Heartbeat {
            node: id,
            database: database.clone(),
            wakeups: wakeups.clone(),
        };
        let listening = heartbeat.connect().await.map_err(OpenError::Database)?;
        let writer = Writer::start(database.clone(), clock.clone());
        let node = Arc::new(Node::new(id, database, writer));
        let (set_may_evict_from, may_evict_from) = watch::channel(Some(Instant::now()));
        let background = [
            spawn(heartbeat.keep(listening, set_may_evict_from)),
            spawn(node.clone().monitor(wakeups.clone(), may_evict_from)),
        ];
        let background = background.map(AbortOnDropHandle::new);
        node.free_orphans().await.map_err(OpenError::Unreadable)?;
        Ok(Self {
            node,
            clock,
            wakeups,
            background,
        })
    }

    async fn read<T>(&self, query: Query, read: fn(&Row) -> Result<T>) -> Result<Vec<T>> {
        each(&self.node.database.rows(query).await?, read)
    }
}

#[async_trait]
impl Store for Postgres {
    async fn commit(&self, commit: Commit) -> Result<()> {
        self.node
            .writer
            .submit(Task::Commit(commit))
            .await
            .map(drop)
    }

    async fn claim(&self, agents: &[String], max: usize) -> Result<Claims> {
        self.node.claim_fairest(agents, max, self.clock.now()).await
    }

    async fn claim_one(&self, run: RunId, turn: Turn) -> Result<Option<Claim>> {
        if turn == Turn::Respect {
            // Whose turn it is is settled when a run joins its thread.
            self.node.writer.submit(Task::Wake(vec![run])).await?;
        }
        Ok(self.node.claim(Some(Wanted::One(run, turn))).await?.pop())
    }

    async fn run(&self, id: RunId) -> Result<Option<RunRow>> {
        let query = sql("SELECT saved FROM runs WHERE id = $1").bind(id.to_string());
        Ok(self
            .read::<SavedRun>(query, columns::saved)
            .await?
            .pop()
            .map(|run| run.row))
    }

    async fn runs(&self, filter: &RunFilter) -> Result<Vec<RunRow>> {
        lists::runs(&self.node.database, filter).await
    }

    async fn thread(&self, thread: &Key, limit: usize) -> Result<Vec<RunId>> {
        let query = sql(
            "SELECT id FROM runs WHERE thread = $1 AND place IS NOT NULL ORDER BY place LIMIT $2",
        );
        self.read(
            query.bind(thread.to_string()).bind(columns::limit(limit)),
            columns::run_id,
        )
        .await
    }

    async fn unfinished(&self, trigger: Option<&str>) -> Result<u64> {
        lists::unfinished(&self.node.database, trigger).await
    }

    async fn unfinished_agents(&self) -> Result<Vec<String>> {
        self.read(sql(UNFINISHED_AGENTS), |row| Ok(row.get(0)))
            .await
    }

    async fn counts(&self) -> Result<Counts> {
        lists::counts(&self.node.database).await
    }

    async fn journal(&self, run: RunId, from: u32) -> Result<Vec<Json>> {
        let query = sql("SELECT value FROM records WHERE run = $1 AND index >= $2 ORDER BY index");
        self.read(
            query.bind(run.to_string()).bind(i64::from(from)),
            columns::value,
        )
        .await
    }

    async fn inbox(&self, run: RunId) -> Result<Vec<Json>> {
        let query = sql("SELECT value FROM messages WHERE run = $1 ORDER BY index");
        self.read(query.bind(run.to_string()), columns::value).await
    }

    async fn blob(&self, run: RunId, name: &str) -> Result<Option<Bytes>> {
        let query = sql("SELECT content FROM blobs WHERE run = $1 AND key = $2");
        let query = query.bind(run.to_string()).bind(Key::new(name).to_string());
        let mut found = self.read(query, |row| Ok(row.get::<_, Vec<u8>>(0))).await?;
        Ok(found.pop().map(Bytes::from))
    }

    async fn blobs(&self, owner: RunId) -> Result<Vec<(String, Bytes)>> {
        let query = sql("SELECT name, content FROM blobs WHERE run = $1");
        self.read(query.bind(owner.to_string()), columns::blob)
            .await
    }

    async fn get(&self, keys: &[Key]) -> Result<Vec<Option<Json>>> {
        let query =
            sql("SELECT key, value, expires FROM documents WHERE key = ANY($1)").bind_all(keys);
        let found = HashMap::<_, _>::from_iter(self.read(query, columns::document).await?);
        let now = self.clock.now();
        let live = |key| found.get(key).filter(|document| document.is_live(now));
        Ok(keys
            .iter()
            .map(|key| Some(live(key)?.value.clone()))
            .collect())
    }

    async fn scan(&self, prefix: &Key, limit: usize) -> Result<Vec<(Key, Json)>> {
        let query = sql(SCAN)
            .bind(prefix.to_string())
            .bind(nanos(self.clock.now()));
        let found = self
            .read(query.bind(columns::limit(limit)), columns::document)
            .await?;
        Ok(found
            .into_iter()
            .map(|(key, document)| (key, document.value))
            .collect())
    }

    async fn claim_deliveries(&self, channel: &str, max: usize) -> Result<DueDeliveries> {
        self.node
            .claim_deliveries(channel, max, self.clock.now())
            .await
    }

    async fn pending_channels(&self) -> Result<Vec<String>> {
        let query =
            sql("SELECT DISTINCT channel FROM deliveries WHERE state = 'pending' ORDER BY channel");
        self.read(query, |row| Ok(row.get(0))).await
    }

    async fn deliveries(&self, filter: &DeliveryFilter) -> Result<Vec<Delivery>> {
        lists::deliveries(&self.node.database, filter).await
    }

    async fn prune(&self, before: Timestamp) -> Result<usize> {
        prune::prune(&self.node.database, before, self.clock.now()).await
    }

    async fn remove(&self, runs: &[RunId]) -> Result<usize> {
        prune::remove(&self.node.database, runs).await
    }

    async fn export(&self, items: mpsc::Sender<Item>) -> Result<()> {
        Ok(export::export(&self.node.database, items).await?)
    }

    async fn import(&self, items: Vec<Item>) -> Result<()> {
        self.node.writer.submit(Task::Import(items)).await.map(drop)
    }

    fn wakeups(&self) -> Arc<Wakeups> {
        self.wakeups.clone()
    }

    fn is_shared(&self) -> bool {
        true
    }

    async fn close(&self) {
        if let Err(error) = self.node.leave().await {
            tracing::debug!("the other nodes will have to free this one's runs: {error}");
        }
        self.background.iter().for_each(AbortOnDropHandle::abort);
        self.node.database.close();
    }
}
