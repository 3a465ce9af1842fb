//! The order of the runs that have not ended. It is kept in memory, and rebuilt from their rows.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound::{Excluded, Unbounded};

use jiff::Timestamp;
use nightdesk_core::id::RunId;
use nightdesk_core::store::{Key, Status};
use nightdesk_host::store::SavedRun;

use crate::fairness::Offer;

const FIRST: RunId = RunId(0);
const LAST: RunId = RunId(u128::MAX);

/// What the order needs to know of a run.
#[derive(PartialEq)]
pub struct Entry {
    agent: Box<str>,
    pub trigger: Box<str>,
    pub status: Status,
    pub created: Timestamp,
    thread: Option<(Key, u64)>,
    ready: u64,
    until: Option<Timestamp>,
    signal: Option<Key>,
}

impl Entry {
    fn of(run: &SavedRun) -> Self {
        Self {
            agent: run.row.agent.as_str().into(),
            trigger: run.row.trigger.as_str().into(),
            status: run.row.status,
            created: run.row.created,
            thread: run.row.thread.clone().zip(run.place),
            ready: run.ready,
            until: run.until,
            signal: run.signal.clone(),
        }
    }
}

#[derive(Default)]
struct Agent {
    unfinished: usize,
    running: usize,
    triggers: HashMap<Box<str>, Trigger>,
}

/// One trigger's runs for one agent.
#[derive(Default)]
struct Trigger {
    running: usize,
    /// Queued, and first in their threads.
    claimable: BTreeSet<(u64, RunId)>,
}

#[derive(Default)]
pub struct Queue {
    runs: BTreeMap<RunId, Box<Entry>>,
    agents: HashMap<Box<str>, Agent>,
    threads: BTreeSet<(Key, u64, RunId)>,
    timers: BTreeSet<(Timestamp, RunId)>,
    signals: BTreeSet<(Key, RunId)>,
    last_number: u64,
}

impl Queue {
    pub fn update(&mut self, id: RunId, run: Option<&SavedRun>) {
        let new = run.filter(|run| !run.row.status.has_ended()).map(Entry::of);
        let old = self.runs.get(&id).map(Box::as_ref);
        if old == new.as_ref() {
            return;
        }
        let thread = run.and_then(|run| run.row.thread.as_ref());
        let head = |queue: &Self| queue.thread(thread?).next();
        let old_head = head(self);
        self.remove(id);
        if let Some(new) = new {
            self.insert(id, new);
        }
        for affected in [Some(id), old_head, head(self)].into_iter().flatten() {
            self.review(affected);
        }
    }

    fn remove(&mut self, id: RunId) {
        let Some(old) = self.runs.remove(&id) else {
            return;
        };
        let agent = self.agents.entry(old.agent).or_default();
        let trigger = agent.triggers.entry(old.trigger).or_default();
        let running = usize::from(old.status == Status::Running);
        agent.unfinished -= 1;
        agent.running -= running;
        trigger.running -= running;
        trigger.claimable.remove(&(old.ready, id));
        if let Some((thread, place)) = old.thread {
            self.threads.remove(&(thread, place, id));
        }
        if let Some(until) = old.until {
            self.timers.remove(&(until, id));
        }
        if let Some(signal) = old.signal {
            self.signals.remove(&(signal, id));
        }
    }

    fn insert(&mut self, id: RunId, new: Entry) {
        let agent = self.agents.entry(new.agent.clone()).or_default();
        let trigger = agent.triggers.entry(new.trigger.clone()).or_default();
        let running = usize::from(new.status == Status::Running);
        agent.unfinished += 1;
        agent.running += running;
        trigger.running += running;
        let joined = new.thread.clone();
        self.threads
            .extend(joined.map(|(thread, place)| (thread, place, id)));
        self.timers.extend(new.until.map(|until| (until, id)));
        self.signals
            .extend(new.signal.clone().map(|signal| (signal, id)));
        self.last_number = self.last_number.max(new.ready);
        self.runs.insert(id, Box::new(new));
    }

    /// Decides again whether the run can be claimed.
    fn review(&mut self, id: RunId) {
        let Some(run) = self.runs.get(&id) else {
            return;
        };
        let has_turn = self.has_turn(id, run.thread.as_ref().map(|(thread, _)| thread));
        let agent = self.agents.get_mut(&run.agent);
        let Some(trigger) = agent.and_then(|agent| agent.triggers.get_mut(&run.trigger)) else {
            return;
        };
        if run.status == Status::Queued && has_turn {
            trigger.claimable.insert((run.ready, id));
        } else {
            trigger.claimable.remove(&(run.ready, id));
        }
    }

    pub fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    pub fn has_turn(&self, id: RunId, thread: Option<&Key>) -> bool {
        let head = thread.and_then(|thread| self.thread(thread).next());
        head.is_none_or(|head| head == id)
    }

    pub fn offers<'a>(&'a self, agents: &'a [String]) -> impl Iterator<Item = Offer<'a>> {
        let known = agents
            .iter()
            .filter_map(|name| self.agents.get_key_value(name.as_str()));
        known.flat_map(|(agent_name, agent)| {
            agent.triggers.iter().filter_map(|(trigger_name, trigger)| {
                let (ready, run) = *trigger.claimable.first()?;
                Some(Offer {
                    run,
                    ready,
                    agent: agent_name,
                    trigger: trigger_name,
                    running_of_agent: agent.running,
                    running_of_trigger: trigger.running,
                })
            })
        })
    }

    pub fn unfinished_agents(&self) -> Vec<String> {
        let busy = self.agents.iter().filter(|(_, agent)| agent.unfinished > 0);
        let mut names = Vec::from_iter(busy.map(|(name, _)| name.to_string()));
        names.sort();
        names
    }

    pub fn thread(&self, thread: &Key) -> impl Iterator<Item = RunId> + use<'_> {
        let members = (thread.clone(), 0, FIRST)..=(thread.clone(), u64::MAX, LAST);
        self.threads.range(members).map(|(_, _, id)| *id)
    }

    pub fn parked_on(&self, signal: &Key) -> Vec<RunId> {
        let parked = (signal.clone(), FIRST)..=(signal.clone(), LAST);
        self.signals.range(parked).map(|(_, id)| *id).collect()
    }

    pub fn due(&self, now: Timestamp) -> impl Iterator<Item = RunId> {
        self.timers.range(..=(now, LAST)).map(|(_, id)| *id)
    }

    pub fn next_due(&self, now: Timestamp) -> Option<Timestamp> {
        let mut later = self.timers.range((Excluded((now, LAST)), Unbounded));
        later.next().map(|(until, _)| *until)
    }

    pub fn contains(&self, id: RunId) -> bool {
        self.runs.contains_key(&id)
    }

    /// Oldest first.
    pub fn entries(&self) -> impl DoubleEndedIterator<Item = (RunId, &Entry)> {
        self.runs.iter().map(|(id, entry)| (*id, entry.as_ref()))
    }
}
