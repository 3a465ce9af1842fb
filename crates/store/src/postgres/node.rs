//! What this node holds: taking leases and claims, giving them up, and freeing those of dead nodes.

use std::sync::Arc;

use jiff::Timestamp;
use nightdesk_core::store::{Claim, Claims, Delivery, DueDeliveries};
use nightdesk_host::store::{SavedRun, Wakeups};
use tokio::sync::{Mutex, watch};
use tokio::time::{Instant, sleep};

use super::columns::{self, each};
use super::database::{Database, Query, sql};
use super::heartbeat::HEARTBEAT_INTERVAL;
use super::task::{Claimant, Task, Wanted};
use super::writer::Writer;
use crate::changes::Notification;
use crate::edit::LeaseEnd;
use crate::stored::{Result, WAKE_BATCH, from_nanos, nanos};

/// A node's sessions are named by this and its id.
pub const SESSION_PREFIX: &str = "nightdesk ";

/// A killed node's session is gone at once, or behind a pooler loses its name. A frozen or cut-off one has to expire, and may be in
/// the middle of a transaction, whose locks are then taken from it.
const REMOVE_DEAD_NODES: &str = "
    WITH dead AS (
        DELETE FROM nodes WHERE id = ANY(ARRAY(
            SELECT id FROM nodes
            WHERE id <> $1 AND (
                expires < now() OR (pid, $2::text || id) NOT IN (
                    SELECT pid, coalesce(application_name, '') FROM pg_stat_activity
                )
            )
            FOR UPDATE SKIP LOCKED
        )) RETURNING id
    )
    SELECT pg_terminate_backend(pid) FROM dead JOIN pg_stat_activity ON application_name = $2::text || id
    WHERE usename = current_user AND xact_start IS NOT NULL";

const FREE_DELIVERIES: &str = "
    UPDATE deliveries SET holder = NULL WHERE id = ANY(ARRAY(
        SELECT id FROM deliveries WHERE holder IS NOT NULL AND holder NOT IN (SELECT id FROM nodes)
        FOR UPDATE SKIP LOCKED
    ))";

const ORPHANS: &str =
    "SELECT saved FROM runs WHERE status = 'running' AND holder NOT IN (SELECT id FROM nodes)";

const HELD: &str = "
    SELECT saved FROM runs WHERE status = 'running' AND holder = $1 AND coalesce(ticket = $2, true)";

const UNCLAIM: &str =
    "UPDATE deliveries SET holder = NULL WHERE holder = $1 AND coalesce(ticket = $2, true)";

const DUE_AND_CLAIMABLE: &str = "
    SELECT (SELECT min(until) FROM runs WHERE until > $1), EXISTS (
        SELECT FROM unnest($2::text[]) name, LATERAL (
            SELECT FROM runs WHERE agent = name AND status = 'queued' AND has_turn
            ORDER BY trigger, ready LIMIT 1
        ) first
    )";

const CLAIM_DELIVERIES: &str = "
    UPDATE deliveries SET holder = $1, ticket = $2 WHERE id = ANY(ARRAY(
        SELECT id FROM deliveries
        WHERE state = 'pending' AND channel = $3 AND due <= $4 AND holder IS NULL
        AND EXISTS (SELECT FROM nodes WHERE id = $1)
        ORDER BY due LIMIT $5 FOR UPDATE SKIP LOCKED
    )) RETURNING saved";

const NEXT_DELIVERY: &str =
    "SELECT min(due) FROM deliveries WHERE state = 'pending' AND channel = $1 AND due > $2";

/// A claim whose answer was lost may still have taken things. So each has a ticket, and the next
/// claim first gives back what is held under an unanswered one.
#[derive(Default)]
struct Tickets {
    last: i64,
    is_unanswered: bool,
}

impl Tickets {
    fn unanswered(&self) -> Option<i64> {
        self.is_unanswered.then_some(self.last)
    }

    fn issue(&mut self) -> i64 {
        (self.last, self.is_unanswered) = (self.last + 1, true);
        self.last
    }
}

pub struct Node {
    id: i64,
    pub database: Arc<Database>,
    pub writer: Writer,
    for_runs: Mutex<Tickets>,
    for_deliveries: Mutex<Tickets>,
}

impl Node {
    pub fn new(id: i64, database: Arc<Database>, writer: Writer) -> Self {
        Self {
            id,
            database,
            writer,
            for_runs: Mutex::default(),
            for_deliveries: Mutex::default(),
        }
    }

    pub async fn claim_fairest(
        &self,
        agents: &[String],
        max: usize,
        now: Timestamp,
    ) -> Result<Claims> {
        let due = sql("SELECT id FROM runs WHERE until <= $1 ORDER BY until, id LIMIT $2");
        let due = due.bind(nanos(now)).bind(columns::limit(WAKE_BATCH));
        let upcoming = sql(DUE_AND_CLAIMABLE).bind(nanos(now)).bind_all(agents);
        let [due, upcoming] = self.database.all([due, upcoming]).await?;
        let has_offers = !due.is_empty() || upcoming.iter().any(|row| row.get(1));
        if !due.is_empty() {
            self.writer
                .submit(Task::Wake(each(&due, columns::run_id)?))
                .await?;
        }
        let agents = agents.to_vec();
        let wanted = (has_offers && max > 0).then_some(Wanted::Fairest { agents, max });
        Ok(Claims {
            runs: self.claim(wanted).await?,
            next_due: columns::number(&upcoming).map(from_nanos),
        })
    }

    pub async fn claim(&self, wanted: Option<Wanted>) -> Result<Vec<Claim>> {
        let mut tickets = self.for_runs.lock().await;
        if let Some(ticket) = tickets.unanswered() {
            self.revoke(sql(HELD).bind(self.id).bind(ticket), LeaseEnd::Orderly)
                .await?;
        }
        let mut claims = Vec::new();
        if let Some(wanted) = wanted {
            let holder = Claimant {
                node: self.id,
                ticket: tickets.issue(),
            };
            claims = self.writer.submit(Task::Claim(wanted, holder)).await?;
        }
        tickets.is_unanswered = false;
        Ok(claims)
    }

    pub async fn claim_deliveries(
        &self,
        channel: &str,
        max: usize,
        now: Timestamp,
    ) -> Result<DueDeliveries> {
        let mut tickets = self.for_deliveries.lock().await;
        if let Some(ticket) = tickets.unanswered() {
            self.database
                .rows(sql(UNCLAIM).bind(self.id).bind(ticket))
                .await?;
        }
        let claim = sql(CLAIM_DELIVERIES).bind(self.id).bind(tickets.issue());
        let claim = claim
            .bind(channel.to_owned())
            .bind(nanos(now))
            .bind(columns::limit(max));
        let next = sql(NEXT_DELIVERY).bind(channel.to_owned()).bind(nanos(now));
        let [claimed, next] = self.database.all([claim, next]).await?;
        let mut deliveries = each::<Delivery>(&claimed, columns::saved)?;
        deliveries.sort_by(|a, b| (a.due, &a.id).cmp(&(b.due, &b.id)));
        tickets.is_unanswered = false;
        Ok(DueDeliveries {
            deliveries,
            next_due: columns::number(&next).map(from_nanos),
        })
    }

    /// Queues the runs of dead nodes again, and frees their deliveries.
    pub async fn free_orphans(&self) -> Result<()> {
        let remove_dead = sql(REMOVE_DEAD_NODES).bind(self.id).bind(SESSION_PREFIX);
        self.database
            .all([remove_dead, sql(FREE_DELIVERIES)])
            .await?;
        self.revoke(sql(ORPHANS), LeaseEnd::Crash).await
    }

    /// Keeps freeing what dead nodes held. It also sends every wake-up, in case a `NOTIFY` was lost.
    pub async fn monitor(
        self: Arc<Self>,
        wakeups: Arc<Wakeups>,
        may_evict_from: watch::Receiver<Option<Instant>>,
    ) {
        loop {
            sleep(HEARTBEAT_INTERVAL).await;
            let may_evict = may_evict_from
                .borrow()
                .is_some_and(|from| from <= Instant::now());
            if may_evict && let Err(error) = self.free_orphans().await {
                tracing::debug!("cannot look for dead nodes: {error}");
            }
            let unread =
                sql("SELECT id FROM runs WHERE status = 'running' AND holder = $1 AND unread");
            let unread = self
                .database
                .rows(unread.bind(self.id))
                .await
                .unwrap_or_default();
            let inboxes = unread
                .iter()
                .flat_map(columns::run_id)
                .map(Notification::Inbox);
            inboxes
                .chain([Notification::Runs, Notification::Outbox])
                .for_each(|notification| notification.send(&wakeups));
        }
    }

    pub async fn leave(&self) -> Result<()> {
        let any_ticket = None::<i64>;
        self.revoke(sql(HELD).bind(self.id).bind(any_ticket), LeaseEnd::Orderly)
            .await?;
        let unclaim = sql(UNCLAIM).bind(self.id).bind(any_ticket);
        let deregister = sql("DELETE FROM nodes WHERE id = $1").bind(self.id);
        self.database.all([unclaim, deregister]).await?;
        Ok(())
    }

    async fn revoke(&self, runs: Query, end: LeaseEnd) -> Result<()> {
        let runs = each::<SavedRun>(&self.database.rows(runs).await?, columns::saved)?;
        let leases = Vec::from_iter(runs.iter().filter_map(SavedRun::lease));
        if !leases.is_empty() {
            self.writer.submit(Task::Revoke(leases, end)).await?;
        }
        Ok(())
    }
}
