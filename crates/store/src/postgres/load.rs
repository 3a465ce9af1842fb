//! The first round trip of a group: lock everything that it may touch, and read it.
//!
//! Every node locks in the same order: names, runs, deliveries, timed holds, and at the end
//! the counts in `tallies`.

use std::collections::HashMap;

use nightdesk_core::id::RunId;
use nightdesk_core::store::{Delivery, DeliveryId, Key};
use nightdesk_host::store::SavedRun;
use tokio_postgres::Row;

use super::columns::{self, each};
use super::database::{Failure, LOCKS, Session, sql};
use super::offers::{CLAIMABLE, Offers, RUNNING};
use super::task::{Claimant, Needs, Task, Wanted};
use crate::changes::{Change, Changes};
use crate::edit::StoredState;
use crate::stored::{Document, Result};

/// Names share 1,024 locks, so that no group can fill the server's lock table. A run's thread is
/// locked with it, which makes the order of places in a thread the order of commits.
const LOCK: &str = "
    SELECT pg_advisory_xact_lock($1, bucket) FROM (
        SELECT DISTINCT hashtext(name) & 1023 AS bucket
        FROM unnest($2::text[] || ARRAY(SELECT thread FROM runs WHERE id = ANY($3))) name
        WHERE name IS NOT NULL ORDER BY bucket
    ) buckets";

const RUNS: &str = "
    SELECT saved, has_turn, holder, ticket FROM runs
    WHERE id = ANY($1::text[] || ARRAY(SELECT id FROM runs WHERE signal = ANY($2)))
    ORDER BY id FOR UPDATE";

/// The columns of `runs` that say whether a run may be leased, and to whom it is.
#[derive(Clone, Copy, Default)]
pub struct LeaseColumns {
    pub has_turn: bool,
    pub holder: Option<Claimant>,
}

#[derive(Default)]
pub struct Loaded {
    /// Each `before` is what was read, and each `after` includes the group's tasks so far.
    pub changes: Changes,
    pub lease_columns: HashMap<RunId, LeaseColumns>,
    /// For the group's claim. A node has one claim under way at most.
    pub offers: Offers,
    number: u64,
}

impl Loaded {
    pub async fn begin(
        session: &Session<'_>,
        tasks: &[Task],
        needs: &Needs,
    ) -> Result<Self, Failure> {
        let mut queries = Vec::new();
        let mut ask = |is_needed: bool, query| {
            is_needed.then(|| {
                queries.push(query);
                queries.len() - 1
            })
        };
        ask(true, sql("BEGIN ISOLATION LEVEL READ COMMITTED"));
        ask(
            true,
            sql(LOCK)
                .bind(LOCKS)
                .bind_all(needs.locks())
                .bind_all(&needs.runs),
        );
        let runs = ask(
            true,
            sql(RUNS).bind_all(&needs.runs).bind_all(&needs.signals),
        );
        let deliveries =
            sql("SELECT saved FROM deliveries WHERE id = ANY($1) ORDER BY id FOR UPDATE");
        let deliveries = ask(
            !needs.deliveries.is_empty(),
            deliveries.bind_all(&needs.deliveries),
        );
        let documents = sql("SELECT key, value, expires FROM documents WHERE key = ANY($1)");
        let documents = ask(
            !needs.documents.is_empty(),
            documents.bind_all(&needs.documents),
        );
        let number = match needs.imported_number {
            Some(least) => sql("SELECT setval('numbers', greatest(nextval('numbers'), $1))")
                .bind(least.cast_signed()),
            None => sql("SELECT nextval('numbers')"),
        };
        let number = ask(true, number);
        let offers = tasks.iter().find_map(|task| match task {
            Task::Claim(Wanted::Fairest { agents, max }, holder) => ask(
                true,
                sql(CLAIMABLE)
                    .bind_all(agents)
                    .bind(columns::limit(*max))
                    .bind(holder.node),
            ),
            _ => None,
        });
        let running = ask(offers.is_some(), sql(RUNNING));

        let answers = session.send(&queries).await?;
        let rows = |asked: Option<usize>| asked.map_or(&[][..], |index| &answers[index]);
        let mut loaded = Self {
            number: columns::number(rows(number))
                .unwrap_or_default()
                .cast_unsigned(),
            ..Self::default()
        };
        for row in rows(runs) {
            loaded.add_run(columns::saved(row)?, row);
        }
        for row in rows(offers) {
            let run = columns::saved(row)?;
            loaded.offers.add_claimable(&run);
            loaded.add_run(run, row);
        }
        for row in rows(running) {
            loaded.offers.add_running(row);
        }
        for delivery in each::<Delivery>(rows(deliveries), columns::saved)? {
            loaded
                .changes
                .deliveries
                .insert(delivery.id.clone(), Change::none(Some(delivery)));
        }
        for (key, document) in each(rows(documents), columns::document)? {
            loaded
                .changes
                .documents
                .insert(key, Change::none(Some(document)));
        }
        Ok(loaded)
    }

    fn add_run(&mut self, run: SavedRun, row: &Row) {
        let id = run.row.id;
        let holder = Option::zip(row.get("holder"), row.get("ticket"));
        let columns = LeaseColumns {
            has_turn: row.get("has_turn"),
            holder: holder.map(|(node, ticket)| Claimant { node, ticket }),
        };
        self.lease_columns.insert(id, columns);
        self.changes.runs.insert(id, Change::none(Some(run)));
    }

    /// `claimer` holds the leases that these changes give.
    pub fn absorb(&mut self, changes: Changes, claimer: Option<Claimant>) {
        for (id, Change { before, after }) in &changes.runs {
            let Some(after) = after else { continue };
            let columns = self.lease_columns.entry(*id).or_default();
            let keeps_place = before
                .as_ref()
                .is_some_and(|before| before.place == after.place);
            columns.has_turn = after.row.thread.is_none() || columns.has_turn && keeps_place;
            columns.holder = after.lease().and(claimer.or(columns.holder));
        }
        self.changes.merge(changes);
    }
}

impl StoredState for Loaded {
    fn run(&self, id: RunId) -> Result<Option<SavedRun>> {
        Ok(self.changes.runs.get(&id).and_then(|run| run.after.clone()))
    }

    fn document(&self, key: &Key) -> Result<Option<Document>> {
        Ok(self
            .changes
            .documents
            .get(key)
            .and_then(|document| document.after.clone()))
    }

    fn delivery(&self, id: &DeliveryId) -> Result<Option<Delivery>> {
        Ok(self
            .changes
            .deliveries
            .get(id)
            .and_then(|delivery| delivery.after.clone()))
    }

    fn parked_on(&self, signal: &Key) -> Vec<RunId> {
        let runs = self
            .changes
            .runs
            .values()
            .filter_map(|run| run.after.as_ref());
        let parked = runs.filter(|run| run.signal.as_ref() == Some(signal));
        parked.map(|run| run.row.id).collect()
    }

    fn has_turn(&self, run: &SavedRun) -> bool {
        self.lease_columns
            .get(&run.row.id)
            .is_some_and(|columns| columns.has_turn)
    }

    fn next_number(&mut self) -> u64 {
        self.number += 1;
        self.number
    }
}
