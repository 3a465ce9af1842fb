//! A node's own connection, on which it shows that it is alive and hears of the others' commits.

use std::collections::BTreeSet;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use nightdesk_host::store::Wakeups;
use nightdesk_host::task;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tokio_postgres::{AsyncMessage, Client};
use tokio_util::task::AbortOnDropHandle;

use super::database::{Database, Query, SILENCE, describe, sql};
use crate::changes::Notification;

/// How long a node keeps its leases without renewing them.
const LEASE_TIME: Duration = Duration::from_secs(15);
pub const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(2);
const RECONNECT_AFTER: Duration = Duration::from_millis(500);

const RENEW: &str = "
    INSERT INTO nodes VALUES ($1, pg_backend_pid(), now() + make_interval(secs => $2))
    ON CONFLICT (id) DO UPDATE SET pid = excluded.pid, expires = excluded.expires";

/// Tells every node, this one too, once the transaction commits.
pub fn notify_all(notifications: &BTreeSet<Notification>) -> Option<Query> {
    let words = notifications.iter().map(|notification| match notification {
        Notification::Runs => "runs".to_owned(),
        Notification::Outbox => "outbox".to_owned(),
        Notification::Inbox(run) => run.to_string(),
    });
    let notify = sql("SELECT pg_notify('nightdesk', word) FROM unnest($1::text[]) word");
    (!notifications.is_empty()).then(|| notify.bind_all(words))
}

fn parse_notification(word: &str) -> Option<Notification> {
    match word {
        "runs" => Some(Notification::Runs),
        "outbox" => Some(Notification::Outbox),
        run => run.parse().ok().map(Notification::Inbox),
    }
}

pub struct Heartbeat {
    pub node: i64,
    pub database: Arc<Database>,
    pub wakeups: Arc<Wakeups>,
}

pub struct Listening {
    client: Client,
    listener: AbortOnDropHandle<()>,
}

impl Heartbeat {
    pub async fn connect(&self) -> Result<Listening, String> {
        let (client, mut connection) = self.database.connect().await?;
        let wakeups = self.wakeups.clone();
        let listener = AbortOnDropHandle::new(task::spawn(async move {
            while let Some(Ok(message)) = poll_fn(|context| connection.poll_message(context)).await
            {
                if let AsyncMessage::Notification(notification) = message
                    && let Some(parsed) = parse_notification(notification.payload())
                {
                    parsed.send(&wakeups);
                }
            }
        }));
        in_time(client.batch_execute("LISTEN nightdesk")).await?;
        self.renew(&client).await?;
        Ok(Listening { client, listener })
    }

    /// Renews for ever. `judges_from` says from when this node may declare others dead. After
    /// an outage of the database, they first get the time of one lease to reconnect.
    pub async fn keep(
        self,
        mut listening: Listening,
        may_evict_from: watch::Sender<Option<Instant>>,
    ) {
        loop {
            let cause = loop {
                if timeout(HEARTBEAT_INTERVAL, &mut listening.listener)
                    .await
                    .is_ok()
                {
                    break "the connection was closed".to_owned();
                }
                if let Err(cause) = self.renew(&listening.client).await {
                    break cause;
                }
            };
            tracing::warn!("lost touch with the database: {cause}");
            may_evict_from.send_replace(None);
            listening = loop {
                match self.connect().await {
                    Ok(listening) => break listening,
                    Err(_) => sleep(RECONNECT_AFTER).await,
                }
            };
            tracing::info!("in touch with the database again");
            may_evict_from.send_replace(Some(Instant::now() + LEASE_TIME));
            Notification::Runs.send(&self.wakeups);
            Notification::Outbox.send(&self.wakeups);
        }
    }

    async fn renew(&self, client: &Client) -> Result<(), String> {
        let mut renewal = pin!(in_time(async {
            let seconds = LEASE_TIME.as_secs_f64();
            client.execute(RENEW, &[&self.node, &seconds]).await
        }));
        let renewed = match timeout(SILENCE, &mut renewal).await {
            Ok(renewed) => renewed,
            Err(_) => {
                self.database.set_silent(true);
                renewal.await
            }
        };
        renewed.inspect(|()| self.database.set_silent(false))
    }
}

async fn in_time<T>(
    call: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> Result<(), String> {
    match timeout(LEASE_TIME - HEARTBEAT_INTERVAL, call).await {
        Ok(answer) => answer.map(drop).map_err(|error| describe(&error)),
        Err(_) => Err("it does not answer".to_owned()),
    }
}
