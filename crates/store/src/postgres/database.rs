//! The pool of connections, and statements that are sent in one round trip.

use std::sync::Arc;
use std::time::Duration;

use deadpool_postgres::{Hook, HookError, Manager, Object, Pool, PoolError};
use futures_util::future::join_all;
use nightdesk_core::store::StoreError;
use tokio::sync::watch;
use tokio::time::timeout;
use tokio_postgres::error::SqlState;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Config, Row, Socket, Statement};

use super::tls::Tls;

/// The class of nightdesk's advisory locks: "nigh" in ASCII.
pub const LOCKS: i32 = 0x6e69_6768;
const POOL_SIZE: usize = 8;
const CONNECT_TIME: Duration = Duration::from_secs(10);
const NO_CONNECTION: &str =
    "it does not answer, or a pooler has no connection free; each node needs ten";
const ANSWER_TIME: Duration = Duration::from_secs(30);
/// A server that takes longer over a heartbeat, or to acknowledge a packet, counts as gone.
pub const SILENCE: Duration = Duration::from_secs(5);
const NO_ANSWER: &str = "it does not answer";

/// The idle time-out frees the locks of a frozen node. Every query is written for one
/// index, and the planner's settings keep it there while the tables are still small.
///
/// A pooler refuses settings in the start-up packet. Those that the URL's `options` put there win.
const SETTINGS: &str = "
    SELECT set_config(name, wanted, false) FROM (VALUES
        ('idle_in_transaction_session_timeout', '10s'), ('statement_timeout', '25s'),
        ('search_path', 'nightdesk'), ('synchronous_commit', 'on'), ('jit', 'off'),
        ('plan_cache_mode', 'force_generic_plan'), ('enable_seqscan', 'off'), ('enable_bitmapscan', 'off')
    ) AS ours (name, wanted) JOIN pg_settings USING (name) WHERE source <> 'client'";

type Connection = tokio_postgres::Connection<Socket, <Tls as MakeTlsConnect<Socket>>::Stream>;

pub struct Query {
    sql: &'static str,
    parameters: Vec<Box<dyn ToSql + Send + Sync>>,
}

pub fn sql(sql: &'static str) -> Query {
    Query {
        sql,
        parameters: Vec::new(),
    }
}

impl Query {
    pub fn bind(mut self, value: impl ToSql + Send + Sync + 'static) -> Self {
        self.parameters.push(Box::new(value));
        self
    }

    async fn send(
        &self,
        client: &Client,
        statement: &Statement,
    ) -> Result<Vec<Row>, tokio_postgres::Error> {
        let parameters: Vec<_> = self.parameters.iter().map(|value| &**value as _).collect();
        client.query(statement, &parameters).await
    }

    /// Binds an array of texts.
    pub fn bind_all(self, values: impl IntoIterator<Item: ToString>) -> Self {
        self.bind(Vec::from_iter(
            values.into_iter().map(|value| value.to_string()),
        ))
    }
}

#[derive(Debug)]
pub struct Failure {
    pub error: StoreError,
    /// The transaction failed on its data or in a deadlock, so its tasks may succeed one by one.
    pub is_worth_splitting: bool,
}

impl Failure {
    fn other(cause: &str) -> Self {
        StoreError::Failing(format!("the database is failing: {cause}")).into()
    }
}

impl From<StoreError> for Failure {
    fn from(error: StoreError) -> Self {
        Self {
            error,
            is_worth_splitting: false,
        }
    }
}

impl From<tokio_postgres::Error> for Failure {
    fn from(error: tokio_postgres::Error) -> Self {
        // Bad data, a broken constraint, a deadlock, or something too large.
        let class = error
            .code()
            .map(SqlState::code)
            .and_then(|code| code.get(..2));
        Self {
            is_worth_splitting: matches!(class, Some("22" | "23" | "40" | "54")),
            ..Self::other(&describe(&error))
        }
    }
}

impl From<Failure> for StoreError {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

pub fn describe(error: &tokio_postgres::Error) -> String {
    // The server's details would quote the rows.
    if let Some(refusal) = error.as_db_error() {
        return refusal.message().to_owned();
    }
    let causes = anyhow::Chain::new(error).map(ToString::to_string);
    let text = causes.collect::<Vec<_>>().join(": ");
    if text.contains("UnsupportedCertVersion") {
        format!(
            "{text} (the server's certificate is of X.509 version 1; issue it again with a `subjectAltName`)"
        )
    } else if text.contains("channel binding") {
        format!(
            "{text} (that needs TLS, as with `sslmode=verify-full`, and a certificate that is not signed with RSA-PSS)"
        )
    } else if text.contains("TLS") {
        format!(
            "{text} (add `sslrootcert=FILE` to the URL for a private CA, with `sslmode=verify-ca` if the certificate \
             lacks the host's name; `sslmode=no-verify` only encrypts, and `sslmode=disable` has no TLS)"
        )
    } else {
        text
    }
}

pub struct Database {
    config: Config,
    tls: Tls,
    set_up: Arc<str>,
    pool: Pool,
    is_silent: watch::Sender<bool>,
}

impl Database {
    pub fn new(url: &str, session_name: &str) -> anyhow::Result<Self> {
        let (mut config, tls) = super::address::parse(url)?;
        config.application_name(session_name);
        // A firewall may forget one idle connection, while the heartbeat's goes on working.
        if config.get_tcp_user_timeout().is_none() {
            config.tcp_user_timeout(SILENCE);
        }
        // A pooler may have added to the name, by which nodes know each other's sessions.
        let set_up: Arc<str> =
            format!("SET application_name = '{session_name}'; {SETTINGS}").into();
        let for_pool = set_up.clone();
        let hook = Hook::async_fn(move |client, _| {
            let set_up = for_pool.clone();
            Box::pin(
                async move { (client.batch_execute(&set_up).await).map_err(HookError::Backend) },
            )
        });
        let pool = Pool::builder(Manager::new(config.clone(), tls.clone()));
        let pool = pool.max_size(POOL_SIZE).post_create(hook).build()?;
        Ok(Self {
            config,
            tls,
            set_up,
            pool,
            is_silent: watch::Sender::new(false),
        })
    }

    /// A connection outside the pool.
    pub async fn connect(&self) -> Result<(Client, Connection), String> {
        let (client, mut connection) = self.connect_plainly().await?;
        let set_up = tokio::select! {
            done = Self::in_time(client.batch_execute(&self.set_up)) => done?,
            _ = &mut connection => return Err("the connection was closed".to_owned()),
        };
        set_up.map_err(|error| describe(&error))?;
        Ok((client, connection))
    }

    /// The same, without our settings.
    pub async fn connect_plainly(&self) -> Result<(Client, Connection), String> {
        let connected = Self::in_time(self.config.connect(self.tls.clone())).await?;
        connected.map_err(|error| describe(&error))
    }

    /// For what comes before a connection's first use.
    pub async fn in_time<T>(call: impl Future<Output = T>) -> Result<T, String> {
        (timeout(CONNECT_TIME, call).await).map_err(|_| NO_CONNECTION.to_owned())
    }

    /// While it is, every call fails at once, and those under way are broken off.
    pub fn set_silent(&self, is_silent: bool) {
        let has_changed = |old: &mut bool| std::mem::replace(old, is_silent) != is_silent;
        if self.is_silent.send_if_modified(has_changed) {
            // After a failover, the idle connections lead nowhere.
            self.pool.retain(|_, _| false);
        }
    }

    pub async fn unless_silent<T>(&self, call: impl Future<Output = T>) -> Result<T, Failure> {
        let mut is_silent = self.is_silent.subscribe();
        tokio::select! {
            biased;
            _ = is_silent.wait_for(|is_silent| *is_silent) => Err(Failure::other(NO_ANSWER)),
            answer = call => Ok(answer),
        }
    }

    pub async fn session(&self) -> Result<Session<'_>, Failure> {
        let connected = timeout(CONNECT_TIME, self.pool.get());
        match self.unless_silent(connected).await? {
            Ok(Ok(client)) => Ok(Session {
                client: Some(client),
                database: self,
            }),
            Ok(Err(PoolError::Backend(error))) => Err(error.into()),
            Ok(Err(error)) => Err(Failure::other(&error.to_string())),
            Err(_) => Err(Failure::other(NO_CONNECTION)),
        }
    }

    /// Each query is a transaction of its own.
    pub async fn all<const N: usize>(
        &self,
        queries: [Query; N],
    ) -> Result<[Vec<Row>; N], StoreError> {
        let session = self.session().await?;
        let mut answers = session.send(&queries).await?.into_iter();
        session.finish();
        Ok(std::array::from_fn(|_| answers.next().unwrap_or_default()))
    }

    pub async fn rows(&self, query: Query) -> Result<Vec<Row>, StoreError> {
        self.all([query]).await.map(|[rows]| rows)
    }

    pub fn close(&self) {
        self.pool.close();
    }
}

/// A pooled connection. Dropped without `finish`, it is closed, which ends any transaction on it.
pub struct Session<'a> {
    client: Option<Object>,
    database: &'a Database,
}

impl Session<'_> {
    pub async fn send(&self, queries: &[Query]) -> Result<Vec<Vec<Row>>, Failure> {
        let client = self.client.as_ref().expect("only `finish` takes it");
        let exchange = async {
            let mut statements = Vec::new();
            for query in queries {
                statements.push(client.prepare_cached(query.sql).await?);
            }
            // Prepared statements are sent when first polled, and so in order.
            let mut sent = Vec::new();
            for (statement, query) in statements.iter().zip(queries) {
                sent.push(query.send(client, statement));
            }
            let answers = join_all(sent).await;
            answers.into_iter().collect::<Result<Vec<_>, _>>()
        };
        let answers = timeout(ANSWER_TIME, exchange);
        let answers = self.database.unless_silent(answers).await?;
        Ok(answers.map_err(|_| Failure::other(NO_ANSWER))??)
    }

    pub fn finish(mut self) {
        self.client.take();
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        drop(self.client.take().map(Object::take));
    }
}
