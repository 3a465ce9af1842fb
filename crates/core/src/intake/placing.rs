//! Starts a run for an event, or joins it to one under way.

use jiff::Timestamp;
use serde_json::json;

use super::incoming::{Incoming, Rendered, audience};
use super::task;
use crate::env::Env;
use crate::event::Event;
use crate::facts::{Decided, Facts, Query};
use crate::id::RunId;
use crate::policy::{Deliver, OnNew, Policy, TriggerPolicy};
use crate::run::{Arrival, Ending, Entry, Mode, Post, Record, canonical};
use crate::store::{Key, NewRun, Op};
use crate::{journal, keys};

/// How many of a thread's unfinished runs an event can steer or replace.
const THREAD_REACH: usize = 1_000;

pub(super) struct Placing<'a> {
    pub incoming: &'a Incoming,
    pub rendered: &'a Rendered,
    pub trigger: &'a TriggerPolicy,
    pub policy: &'a Policy,
    pub env: &'a Env<'a>,
}

/// When a new run may begin.
pub(super) enum Start {
    Now,
    At(Timestamp),
    /// It is stored, and ends so.
    Never(Box<Ending>),
    ByHand(Mode),
}

/// The run that an event starts, joins or answers, and the writes that do so.
pub(super) struct Placed {
    pub run: RunId,
    pub ops: Vec<Op>,
    /// `None` if the event is not to count as a message from its sender.
    pub message: Option<Arrival>,
}

impl Placing<'_> {
    pub fn place(&self, facts: &Facts) -> Decided<Placed> {
        let (event, thread) = (&self.incoming.event, self.rendered.thread.as_ref());
        if self.rendered.failure.is_some() {
            return Ok(self.start(Start::Now));
        }
        let burst = self.trigger.debounce.map(|debounce| {
            let key = self
                .party(event)
                .into_iter()
                .fold(keys::burst(&event.trigger, thread), Key::and);
            (key, self.env.now + debounce.0)
        });
        if let Some((key, _)) = &burst
            && let Some(run) = facts.document(key)?
            && self.is_unfinished(run, facts)?
        {
            return Ok(self.join(run));
        }
        let under_way = self.under_way(facts)?;
        if self.trigger.on_new == OnNew::Steer
            && let Some(run) = self.first_to_join(&under_way, facts)?
        {
            return Ok(self.join(run));
        }
        let mut placed = self.start(
            burst
                .as_ref()
                .map_or(Start::Now, |(_, until)| Start::At(*until)),
        );
        let (fresh, ops) = (placed.run, &mut placed.ops);
        if let Some((key, until)) = burst {
            ops.extend([facts.unchanged(&key)?, Op::put(key, &fresh, Some(until))]);
        }
        let replaced = under_way
            .into_iter()
            .filter(|_| self.trigger.on_new == OnNew::Replace);
        ops.extend(replaced.map(|run| Post::Cancel(format!("run {fresh} replaced it")).to(run)));
        Ok(placed)
    }

    pub fn start(&self, start: Start) -> Placed {
        let (id, Incoming { event, layout, .. }) = (self.env.new_id(), self.incoming);
        let (mut arrival, blobs) = self.arrival(id);
        let mut verdict = self.rendered.failure.clone();
        let is_refused = matches!(start, Start::Never(_));
        match start {
            Start::Now => {}
            Start::At(time) => arrival.not_before = Some(time),
            Start::Never(ending) => verdict = Some(*ending),
            Start::ByHand(mode) => arrival.mode = mode,
        }
        let run = NewRun {
            id,
            agent: self.trigger.agent.clone(),
            trigger: event.trigger.clone(),
            thread: self
                .rendered
                .thread
                .clone()
                .filter(|_| !arrival.mode.is_test()),
            title: task::title(
                Some(self.trigger),
                event,
                layout,
                self.rendered.task.as_deref(),
            ),
            ..NewRun::default()
        };
        let records = Vec::from_iter(verdict.map(Record::Decided));
        Placed {
            run: id,
            message: (!is_refused && !arrival.mode.is_test()).then(|| arrival.clone()),
            ops: [
                journal::enqueue(run, self.with_task(arrival), records, self.env.now),
                blobs,
            ]
            .concat(),
        }
    }

    fn join(&self, run: RunId) -> Placed {
        let (arrival, mut ops) = self.arrival(run);
        let mut entry = Entry {
            at: self.env.now,
            record: Record::Joined(Box::new(self.with_task(arrival.clone()))),
        };
        ops.push(Post::Join(journal::encode(&mut entry, None)).to(run));
        Placed {
            run,
            ops,
            message: Some(arrival),
        }
    }

    /// Only the journal's copy needs the task, which may be as large as the event.
    fn with_task(&self, arrival: Arrival) -> Arrival {
        Arrival {
            task: self.rendered.task.clone(),
            ..arrival
        }
    }

    fn arrival(&self, run: RunId) -> (Arrival, Vec<Op>) {
        let (Incoming { event, layout, .. }, rendered) = (self.incoming, self.rendered);
        let (event_at, files, blobs) = self.incoming.store(run, self.env);
        // A `thread` that came out blank says that the event is nobody else's business.
        let alone = self
            .trigger
            .thread
            .as_ref()
            .map(|_| keys::own_thread(&self.trigger.agent, run));
        let arrival = Arrival {
            audience: audience(event, layout, rendered.thread.as_ref().or(alone.as_ref())),
            event_at,
            files,
            by: self.incoming.by.clone(),
            ..Arrival::new(event.clone(), None, rendered.untrusted)
        };
        (arrival, blobs)
    }

    /// The thread's runs that the event could steer or replace.
    fn under_way(&self, facts: &Facts) -> Decided<Vec<RunId>> {
        let Some(thread) = self
            .rendered
            .thread
            .as_ref()
            .filter(|_| self.trigger.on_new != OnNew::Queue)
        else {
            return Ok(Vec::new());
        };
        let (all, mut runs) = (facts.thread(thread, THREAD_REACH)?, Vec::new());
        facts.require(all.iter().copied().map(Query::Run))?;
        for run in all {
            runs.extend(self.is_unfinished(*run, facts)?.then_some(*run));
        }
        Ok(runs)
    }

    fn first_to_join(&self, runs: &[RunId], facts: &Facts) -> Decided<Option<RunId>> {
        let own = self.party(&self.incoming.event);
        // It is nearly always the first, so the others are loaded only if it is not.
        let (first, rest) = runs.split_at(runs.len().min(1));
        for group in [first, rest] {
            for (run, arrival) in group.iter().zip(journal::arrivals(group, facts)?) {
                if arrival.is_some_and(|it| self.party(&it.event) == own) {
                    return Ok(Some(*run));
                }
            }
        }
        Ok(None)
    }

    /// Who an event's run acts for: its sender, and what its tools and conditions take from it.
    /// A run's calls and its answer follow its first event, so only an event that agrees may join.
    fn party(&self, event: &Event) -> Option<String> {
        let team = || self.policy.team(&self.trigger.agent);
        let declared = self
            .policy
            .tools
            .iter()
            .filter(|(name, _)| team().any(|agent| agent.gate.grants(name)));
        let bindings = Vec::from_iter(
            declared
                .map(|(_, tool)| tool.binding(event))
                .filter(|it| !it.is_null()),
        );
        let (calls, deliveries) = (team().flat_map(|agent| &agent.ask), &self.trigger.deliver);
        let reviews = (calls.map(|(_, review)| review.clone()))
            .chain(deliveries.iter().filter_map(Deliver::review));
        let conditions = (reviews.filter_map(|review| review.when))
            .chain(deliveries.iter().filter_map(|entry| entry.when.clone()));
        let bearings = Vec::from_iter(conditions.flat_map(|when| when.bearing_of(event)));
        let is_anyone = event.sender.is_none() && bindings.is_empty() && bearings.is_empty();
        (!is_anyone).then(|| canonical(&json!([event.sender, bindings, bearings])))
    }

    /// Another trigger's run has other checks and channels, so it does not count.
    fn is_unfinished(&self, run: RunId, facts: &Facts) -> Decided<bool> {
        Ok(facts.run(run)?.is_some_and(|row| {
            !row.status.has_ended() && row.trigger == self.incoming.event.trigger
        }))
    }
}

impl Placed {
    #[must_use]
    pub fn and(mut self, ops: impl IntoIterator<Item = Op>) -> Self {
        self.ops.extend(ops);
        self
    }
}
