//! A node's own connection, on which it shows that it is alive and hears of the others' commits.

use std::collections::BTreeSet;
use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use nightdesk_host::store::Wakeups;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tokio_postgres::{AsyncMessage, Client};
use tokio_util::task::AbortOnDropHandle;

use super::database::{Database, Query, describe, sql};
use crate::changes::Notification;

/// How long a node keeps its leases without renewing them.
const LEASE_TIME: Duration = Duration::from_secs(15);
pub const BEAT: Duration = Duration::from_secs(2);
const RECONNECT_AFTER: Duration = Duration::from_millis(500);

const RENEW: &str = "
    INSERT INTO nodes VALUES ($1, pg_backend_pid(), now() + make_interval(secs => $2))
    ON CONFLICT (id) DO UPDATE SET pid = excluded.pid, expires = excluded.expires";

/// Tells every node, this one too, once the transaction commits.
pub fn announcement(notifications: &BTreeSet<Notification>) -> Option<Query> {
    let words = notifications.iter().map(|ring| match ring {
        Notification::Runs => "runs".to_owned(),
        Notification::Outbox => "outbox".to_owned(),
        Notification::Inbox(run) => run.to_string(),
    });
    let notify = sql("SELECT pg_notify('nightdesk', word) FROM unnest($1::text[]) word");
    (!notifications.is_empty()).then(|| notify.bind_all(words))
}

fn heard(word: &str) -> Option<Notification> {
    match word {
        "runs" => Some(Notification::Runs),
        "outbox" => Some(Notification::Outbox),
        run => run.parse().ok().map(Notification::Inbox),
    }
}

pub struct Presence {
    pub node: i64,
    pub database: Arc<Database>,
    pub wakeups: Arc<Wakeups>,
}

pub struct Line {
    client: Client,
    listener: AbortOnDropHandle<()>,
}

impl Presence {
    pub async fn connect(&self) -> Result<Line, String> {
        let (client, mut connection) = self.database.connect().await?;
        let wakeups = self.wakeups.clone();
        let listener = AbortOnDropHandle::new(tokio::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await
            {
                if let AsyncMessage::Notification(notification) = message
                    && let Some(ring) = heard(notification.payload())
                {
                    ring.on(&wakeups);
                }
            }
        }));
        in_time(client.batch_execute("LISTEN nightdesk")).await?;
        self.renew(&client).await?;
        Ok(Line { client, listener })
    }

    /// Renews for ever. `judges_from` says from when on this node may declare others dead: after an
    /// outage they get the time of one lease to come back as well.
    pub async fn keep(self, mut line: Line, judges_from: watch::Sender<Option<Instant>>) {
        loop {
            let cause = loop {
                if timeout(BEAT, &mut line.listener).await.is_ok() {
                    break "the connection was closed".to_owned();
                }
                if let Err(cause) = self.renew(&line.client).await {
                    break cause;
                }
            };
            tracing::warn!("lost touch with the database: {cause}");
            judges_from.send_replace(None);
            line = loop {
                match self.connect().await {
                    Ok(line) => break line,
                    Err(_) => sleep(RECONNECT_AFTER).await,
                }
            };
            tracing::info!("in touch with the database again");
            judges_from.send_replace(Some(Instant::now() + LEASE_TIME));
            Notification::Runs.on(&self.wakeups);
            Notification::Outbox.on(&self.wakeups);
        }
    }

    async fn renew(&self, client: &Client) -> Result<(), String> {
        in_time(client.execute(RENEW, &[&self.node, &LEASE_TIME.as_secs_f64()])).await
    }
}

async fn in_time<T>(
    call: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> Result<(), String> {
    match timeout(LEASE_TIME - BEAT, call).await {
        Ok(answer) => answer.map(drop).map_err(|error| describe(&error)),
        Err(_) => Err("it does not answer".to_owned()),
    }
}
