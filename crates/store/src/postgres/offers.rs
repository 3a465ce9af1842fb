//! The runs that a claim chooses from: the longest ready of each agent and trigger.

use std::collections::{BTreeMap, VecDeque};

use nightdesk_core::id::RunId;
use nightdesk_host::store::SavedRun;
use tokio_postgres::Row;

use crate::fairness::{Offer, Rotation};

/// The recursion steps through the index from one agent and trigger to the next, over any backlog.
/// A node that has lost touch claims nothing, since the others would take it back at once.
pub const CLAIMABLE: &str = "
    WITH RECURSIVE queues AS (
        (SELECT agent, trigger FROM runs WHERE status = 'queued' AND has_turn
         ORDER BY agent, trigger LIMIT 1)
        UNION ALL
        SELECT next.* FROM queues, LATERAL (
            SELECT agent, trigger FROM runs WHERE status = 'queued' AND has_turn
            AND (agent, trigger) > (queues.agent, queues.trigger) ORDER BY agent, trigger LIMIT 1
        ) next
    )
    SELECT saved, has_turn, holder, ticket FROM queues, LATERAL (
        SELECT saved, has_turn, holder, ticket, ready FROM runs
        WHERE agent = queues.agent AND trigger = queues.trigger AND status = 'queued' AND has_turn
        ORDER BY ready LIMIT $2 FOR UPDATE SKIP LOCKED
    ) offers
    WHERE queues.agent = ANY($1) AND EXISTS (SELECT FROM nodes WHERE id = $3)
    ORDER BY ready";

pub const RUNNING: &str =
    "SELECT agent, trigger, count(*) FROM runs WHERE status = 'running' GROUP BY agent, trigger";

/// By agent, then by trigger.
#[derive(Default)]
pub struct Offers(BTreeMap<String, BTreeMap<String, Queue>>);

#[derive(Default)]
struct Queue {
    running: usize,
    claimable: VecDeque<(u64, RunId)>,
}

impl Offers {
    /// For each answer to [`CLAIMABLE`], in order.
    pub fn add_claimable(&mut self, run: &SavedRun) {
        let queue = self.queue(&run.row.agent, &run.row.trigger);
        queue.claimable.push_back((run.ready, run.row.id));
    }

    /// For each answer to [`RUNNING`].
    pub fn add_running(&mut self, row: &Row) {
        self.queue(row.get("agent"), row.get("trigger")).running =
            row.get::<_, i64>("count") as usize;
    }

    /// Takes the run whose turn it is, and counts it as running.
    pub fn take(&mut self, rotation: &mut Rotation) -> Option<RunId> {
        let chosen = rotation.choose(self.firsts())?;
        let mut queues = self.0.values_mut().flat_map(BTreeMap::values_mut);
        let queue =
            queues.find(|queue| queue.claimable.front().is_some_and(|(_, id)| *id == chosen))?;
        queue.claimable.pop_front();
        queue.running += 1;
        Some(chosen)
    }

    fn firsts(&self) -> impl Iterator<Item = Offer<'_>> {
        self.0.iter().flat_map(|(agent, queues)| {
            let running_of_agent = queues.values().map(|queue| queue.running).sum();
            queues.iter().filter_map(move |(trigger, queue)| {
                let (ready, run) = *queue.claimable.front()?;
                Some(Offer {
                    run,
                    ready,
                    agent,
                    trigger,
                    running_of_agent,
                    running_of_trigger: queue.running,
                })
            })
        })
    }

    fn queue(&mut self, agent: &str, trigger: &str) -> &mut Queue {
        let queues = self.0.entry(agent.to_owned()).or_default();
        queues.entry(trigger.to_owned()).or_default()
    }
}
