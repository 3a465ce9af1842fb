//! Holds what the outside sees, and each commit, against the promises. A breach panics.
//!
//! It keeps its own account of tasks, threads and trust, from what the senders sent.

macro_rules! demand {
    ($rule:literal, $holds:expr, $($why:tt)+) => {
        assert!($holds, "{}: {}", $rule, format!($($why)+))
    };
}

mod alerts;
mod copies;
mod payments;
mod spending;
mod trace;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use jiff::Timestamp;
use nightdesk_core::event::Outcome;
use nightdesk_core::id::RunId;
use nightdesk_core::message::{Kind, Message};
use nightdesk_core::model_health::ModelHealth;
use nightdesk_core::outbox::alerts::QUEUE;
use nightdesk_core::people::{Request, RequestKind};
use nightdesk_core::policy::Policy;
use nightdesk_core::replay::replay;
use nightdesk_core::run::{
    Arrival, CallOutcome, Cause, Decision, Ending, Limits, Post, Record, Setup, State,
};
use nightdesk_core::step::{ModelCall, ToolRun};
use nightdesk_core::store::{Delivery, Json, Key, Op, RunRow};
use nightdesk_core::text::excerpt;
use nightdesk_core::{journal, keys};
use serde_json::json;

use self::alerts::Alerts;
use self::copies::Copies;
use self::payments::{Payments, Scope};
use self::spending::Spending;
use self::trace::Trace;
use super::letter::Letter;
use super::store::Store;
use super::text::{FORBIDDEN, IDLE, Mark, SECRET, is_paired, marks, words};

/// Whether each record is printed as it is committed.
static IS_TRACED: LazyLock<bool> = LazyLock::new(|| std::env::var_os("TRACE").is_some());

#[derive(Default)]
pub struct Audit {
    /// An event's id is its index here.
    pub letters: Vec<Letter>,
    /// The run that each accepted event started or joined.
    pub accepted: BTreeMap<usize, RunId>,
    /// Every run that there ever was.
    pub runs: BTreeMap<RunId, Trace>,
    /// Those whose journals were made unreadable on purpose.
    pub damaged: BTreeSet<RunId>,
    /// The model that each run is waiting for.
    pub in_flight: BTreeMap<RunId, String>,
    /// The faults and rare paths that were reached.
    pub paths: BTreeSet<&'static str>,
    payments: Payments,
    /// Each with the channel and the text that the person agreed to.
    approved_drafts: Vec<(RunId, String, String)>,
    /// What each thread's models have read, and until when the thread must remember it.
    memories: BTreeMap<Key, BTreeMap<Mark, Timestamp>>,
    /// The runs that are at work under each lock.
    lock_users: BTreeSet<(String, RunId)>,
    spending: Spending,
    alerts: Alerts,
    copies: Copies,
}

/// What the outside sees.
impl Audit {
    pub fn is_misled(&self, run: RunId) -> bool {
        let trace = &self.runs[&run];
        let is_strangers = |mark: &Mark| match mark {
            Mark::Event(number) => !self.letters[*number].is_trusted,
            Mark::Stranger => true,
            Mark::Private(_) => false,
        };
        trace
            .seen
            .iter()
            .chain([&Mark::Event(trace.event())])
            .any(is_strangers)
    }

    pub fn claimed(&self, row: &RunRow, models: &ModelHealth, policy: &Policy) {
        // A run goes to a paused model only to be parked.
        let model = policy.agents[&row.agent].model.as_ref();
        if let Some(model) = model.filter(|model| models.paused(model).is_none()) {
            let calls = self.in_flight.values().filter(|it| *it == model).count();
            let has_room = policy.models[model]
                .concurrency
                .is_none_or(|limit| calls < limit);
            demand!(
                "promise 5",
                has_room,
                "{} takes a worker while its model is full",
                row.id
            );
        }
    }

    pub fn model_call(&mut self, state: &State, call: &ModelCall, policy: &Policy) {
        let (id, prompt) = (state.id, words(&call.prompt.messages));
        let (seen, own) = (marks(&prompt), &self.letters[self.runs[&id].event()]);
        demand!(
            "promise 2",
            is_paired(&call.prompt.messages),
            "{id} sends a call without its result"
        );
        demand!(
            "promise 6",
            !prompt.contains(SECRET),
            "{id} shows its model a secret"
        );
        for mark in &seen {
            let is_its_business = match mark {
                Mark::Event(number) => {
                    let letter = &self.letters[*number];
                    let is_idle = letter.text.contains(IDLE)
                        && !policy.triggers[letter.trigger].precheck.is_empty();
                    demand!(
                        "promise 6",
                        !is_idle && !letter.text.contains(FORBIDDEN),
                        "{id} reads {mark} past a hook or a precheck"
                    );
                    letter.sender == own.sender || letter.shares_thread_with(own)
                }
                Mark::Private(sender) => sender == own.sender,
                Mark::Stranger => true,
            };
            demand!(
                "privacy",
                is_its_business,
                "{id} works for {}, and reads {mark}",
                own.sender
            );
        }
        let trace = self.runs.get_mut(&id).unwrap();
        trace.seen.extend(seen);
        trace.at_most += call.prompt.estimated_tokens + call.max_output;
        trace.asked = Some((state.clone(), prompt));
        demand!(
            "promise 6",
            state.untrusted || !self.is_misled(id),
            "{id} reads a stranger's text, and is trusted"
        );

        self.in_flight.insert(id, call.model.clone());
        let calls = self
            .in_flight
            .values()
            .filter(|model| **model == call.model)
            .count();
        let limit = policy.models[&call.model].concurrency;
        demand!(
            "promise 5",
            limit.is_none_or(|limit| calls <= limit),
            "{calls} calls at once pass `concurrency`"
        );
        if let Some(lock) = &policy.agents[&self.runs[&id].row.agent].lock {
            self.use_lock(lock, id);
        }
    }

    fn use_lock(&mut self, lock: &str, id: RunId) {
        for (_, other) in self
            .lock_users
            .iter()
            .filter(|(name, other)| name == lock && *other != id)
        {
            let is_stopping = self.runs[&id].is_orphan || self.runs[other].is_orphan;
            let is_related = self.is_below(id, *other) || self.is_below(*other, id);
            demand!(
                "locks",
                is_related || is_stopping,
                "{id} and {other} both work under `{lock}`"
            );
        }
        self.lock_users.insert((lock.to_owned(), id));
    }

    fn is_below(&self, run: RunId, above: RunId) -> bool {
        self.runs[&run]
            .row
            .parent
            .is_some_and(|parent| parent == above || self.is_below(parent, above))
    }

    /// `at` is when the call was made. The agents above the run pay too.
    pub fn bill(&mut self, run: RunId, tokens: u64, at: Timestamp, policy: &Policy) {
        let row = &self.runs[&run].row;
        self.spending.bill(&row.agent, tokens, at, policy);
        if let Some(parent) = row.parent {
            self.bill(parent, tokens, at, policy);
        }
    }

    pub fn tool_call(&mut self, call: &ToolRun, policy: &Policy) {
        if call.tool != "pay" {
            return;
        }
        let (run, arguments) = (call.scope.run, &call.arguments);
        let is_approved = self.payments.use_approval(run, arguments);
        demand!(
            "promise 6",
            is_approved || !self.is_misled(run),
            "{run} pays unasked after a stranger's text"
        );

        let event = self.runs[&run].event();
        let Letter {
            trigger, thread, ..
        } = self.letters[event];
        let thread = (!thread.is_empty())
            .then(|| Scope::Thread(policy.triggers[trigger].agent.clone(), thread));
        for scope in [Scope::Task(event)].into_iter().chain(thread) {
            if let Some(earlier) = self.payments.start(run, scope, arguments) {
                demand!(
                    "promise 2",
                    is_approved,
                    "{run} repeats unasked a payment of {earlier} whose outcome is unknown"
                );
                self.paths.insert("an approved repeat");
            }
        }
    }

    /// The worker that made the run's latest call will never learn its outcome.
    pub fn lose_call(&mut self, run: RunId) {
        self.in_flight.remove(&run);
        self.payments.finish(run, CallOutcome::Unknown);
    }

    pub fn answered(&mut self, request: Request, decision: Decision, edit: Option<String>) {
        match (request.kind, decision) {
            (_, Decision::Denied) | (RequestKind::Question, _) => {}
            (RequestKind::Approval, _) => self
                .payments
                .approve(request.run, request.arguments.unwrap()),
            (RequestKind::Draft, _) => {
                let channel = request.why.unwrap().split('`').nth(1).unwrap().to_owned();
                self.approved_drafts
                    .push((request.run, channel, edit.or(request.text).unwrap()));
            }
        }
    }
}

/// What the store is told.
impl Audit {
    pub fn committed(&mut self, ops: &[Op], store: &Store, policy: &Policy) {
        let mut news = Vec::new();
        self.copies.committed(ops);
        for (id, stored) in &store.runs {
            let trace = self
                .runs
                .entry(*id)
                .or_insert_with(|| Trace::new(stored.row.clone()));
            if trace.journal.len() < stored.journal.len() {
                let added = Vec::from_iter(
                    stored.journal[trace.journal.len()..]
                        .iter()
                        .map(|it| (**it).clone()),
                );
                demand!(
                    "promise 6",
                    !added.iter().any(|it| it.as_str().contains(SECRET)),
                    "{id} stores a secret"
                );
                let entries = store.read(|facts| journal::decode(&added, facts));
                let entries = entries.unwrap_or_else(|error| panic!("storage: {id}: {error}"));
                for (json, entry) in added.iter().zip(&entries) {
                    copies::check_record(*id, json, &entry.record);
                }
                news.extend(entries.iter().map(|entry| (*id, entry.record.clone())));
                trace.journal.extend(entries);
                trace.row = stored.row.clone();
            }
        }
        let posted = Vec::from_iter(ops.iter().filter_map(|op| match op {
            Op::PutDelivery(delivery) if delivery.attempts == 0 => Some(delivery),
            _ => None,
        }));
        posted
            .iter()
            .for_each(|delivery| self.posted(delivery, policy));
        for (id, record) in &news {
            if *IS_TRACED {
                println!(
                    "{} {id} {}",
                    self.runs[id].row.agent,
                    excerpt(&json!(record).to_string(), 400)
                );
            }
            match record {
                Record::Arrived(arrival) => check_lineage(
                    *id,
                    arrival,
                    &news,
                    policy.agents[&self.runs[id].row.agent].limits,
                ),
                Record::Began(setup) => self.began(*id, setup, store.now),
                Record::CallFinished(finished) if finished.tool == "pay" => {
                    self.payments.finish(*id, finished.outcome)
                }
                Record::Decided(ending) if ending.cause == Cause::LockCircle => demand!(
                    "promise 4",
                    posted.iter().any(|it| it.channel == QUEUE),
                    "{id} breaks a lock circle without an alert"
                ),
                Record::Retried { .. } => self.runs.get_mut(id).unwrap().is_orphan = false,
                Record::Ended(ending) => self.ended(*id, ending, &posted, store, policy),
                _ => {}
            }
        }
    }

    fn posted(&mut self, delivery: &Delivery, policy: &Policy) {
        demand!(
            "promise 6",
            !delivery.message.as_str().contains(SECRET),
            "{} holds a secret",
            delivery.id
        );
        if delivery.channel == QUEUE {
            self.alerts.raise();
            return;
        }
        let message: Message = delivery.message.parse().unwrap();
        if message.kind == Kind::Result && delivery.channel != "results" {
            let sent = (
                delivery.run.unwrap(),
                delivery.channel.clone(),
                message.text,
            );
            let is_same = |it: &(_, String, String)| {
                (it.0, &it.1, it.2.trim()) == (sent.0, &sent.1, sent.2.trim())
            };
            demand!(
                "promise 3",
                self.approved_drafts.iter().any(is_same),
                "nobody approved {sent:?}"
            );
            self.paths.insert("a draft that is sent");
        } else if message.kind == Kind::Alert {
            self.paths
                .extend((message.fields["count"] != 1).then_some("a digest"));
            self.alerts
                .tell(&message, delivery.created, &self.runs, policy);
        }
    }

    fn began(&mut self, id: RunId, setup: &Setup, now: Timestamp) {
        let trace = &self.runs[&id];
        let is_continuation = trace
            .arrival()
            .lineage
            .as_ref()
            .is_some_and(|it| it.continuations > 0);
        let memory = trace
            .row
            .thread
            .as_ref()
            .and_then(|key| self.memories.get(key));
        let shown = marks(&words(&setup.history));
        let hands_over = |it: &&Trace| it.endings().any(|it| it.continued_in == Some(id));
        for record in self
            .runs
            .values()
            .filter(hands_over)
            .flat_map(Trace::records)
        {
            if let Record::Began(earlier) = record {
                demand!(
                    "history",
                    marks(&words(&earlier.history)).is_subset(&shown),
                    "{id} continues a task without the history that it began with"
                );
            }
        }
        let Some(memory) = memory.filter(|_| !is_continuation) else {
            return;
        };
        // What follows a private text is kept from other senders.
        if memory.keys().all(|mark| matches!(mark, Mark::Event(_))) {
            for (mark, until) in memory {
                demand!(
                    "history",
                    *until <= now || shown.contains(mark),
                    "the thread of {id} has forgotten {mark}"
                );
            }
        }
    }

    fn ended(
        &mut self,
        id: RunId,
        ending: &Ending,
        posted: &[&Delivery],
        store: &Store,
        policy: &Policy,
    ) {
        let is_posted = |channel| posted.iter().any(|it| it.channel == channel);
        let trace = self.runs.get_mut(&id).unwrap();
        trace.has_alerted = is_posted(QUEUE);
        let (trace, row) = (&self.runs[&id], &self.runs[&id].row);
        demand!(
            "promise 4",
            !ending.reason.is_empty(),
            "{id} ends without a reason"
        );
        demand!(
            "promise 5",
            ending.cause != Cause::TimeLimit,
            "{id} is out of time, though its calls were quick"
        );
        if row.parent.is_none() && ending.continued_in.is_none() {
            let is_delivered = is_posted("results") || row.trigger == "drafts";
            demand!(
                "promise 3",
                is_delivered || ending.outcome != Outcome::Done,
                "{id} is done without its delivery"
            );
            demand!(
                "promise 4",
                trace.has_alerted || ending.outcome != Outcome::Failed,
                "{id} fails without an alert"
            );
        }
        let is_own = |(_, json): &(Key, Json)| {
            json.parse() == Ok(id) || json.parse().is_ok_and(|it: Request| it.run == id)
        };
        for prefix in [keys::locks(), keys::requests()] {
            demand!(
                "promise 4",
                !store.scan(&prefix).iter().any(is_own),
                "{id} ends, and keeps its {prefix}"
            );
        }
        // A child that a person has retried is no longer its parent's.
        let mut children = self.runs.values().filter(|it| it.row.parent == Some(id));
        let is_taken_over =
            children.any(|it| it.records().any(|it| matches!(it, Record::Retried { .. })));
        let live = store.ids(|run| run.row.parent == Some(id) && run.row.ended.is_none());
        for child in live
            .into_iter()
            .filter(|it| !is_taken_over && !self.runs[it].is_orphan)
        {
            let is_told = store.runs[&child]
                .inbox
                .iter()
                .any(|post| matches!(post.parse(), Ok(Post::Cancel(_))));
            demand!(
                "promise 5",
                is_told,
                "{id} ends, and its child {child} goes on"
            );
        }
        if let Some(thread) = row
            .thread
            .clone()
            .filter(|_| !self.damaged.contains(&id) && row.agent == "desk")
        {
            let (memory, until) = (
                self.memories.entry(thread).or_default(),
                trace.journal.last().unwrap().at + policy.daemon.retention,
            );
            memory.extend(
                trace
                    .seen
                    .iter()
                    .filter(|it| **it != Mark::Stranger)
                    .map(|mark| (mark.clone(), until)),
            );
        }
        self.lock_users.retain(|(_, run)| *run != id);
        self.lose_call(id);
        for run in Vec::from_iter(
            self.runs
                .keys()
                .copied()
                .filter(|run| self.is_below(*run, id)),
        ) {
            self.runs.get_mut(&run).unwrap().is_orphan = true;
        }
    }

    /// Every run that is left still has all that its journal refers to.
    pub fn pruned(&mut self, store: &Store) {
        for id in store.runs.keys().filter(|id| !self.damaged.contains(id)) {
            let (trace, stored) = (
                &self.runs[id],
                store.read(|facts| journal::entries(*id, facts)),
            );
            demand!(
                "storage",
                stored.as_ref() == Ok(&trace.journal),
                "{id} reads otherwise after pruning: {:?}",
                stored.err()
            );
            for file in &trace.arrival().files {
                let blob = (file.owner.unwrap_or(*id), file.blob.clone());
                demand!(
                    "storage",
                    store.blobs.contains_key(&blob),
                    "{id} has lost a file"
                );
            }
            if !store.runs.contains_key(&trace.arrival().event_at.owner) {
                self.paths.insert("a run that outlives its event's first");
            }
        }
    }

    /// Once the faults have stopped and nothing is left to do.
    pub fn settled(&self, store: &Store) {
        for run in store.runs.values() {
            demand!(
                "promise 4",
                run.row.status.has_ended(),
                "{} waits for ever: {:?}",
                run.row.id,
                run.row.reason
            );
        }
        for prefix in [keys::locks(), keys::requests()] {
            demand!(
                "promise 4",
                store.scan(&prefix).is_empty(),
                "a {prefix} is left"
            );
        }
        self.alerts.settled();
        self.spending.settled(store, &self.runs);
        for number in self.accepted.keys() {
            demand!(
                "promise 1",
                self.is_acted_on(*number),
                "event {number} reached no model, and has no reason of its own"
            );
        }
        for (id, trace) in self
            .runs
            .iter()
            .filter(|(id, _)| !self.damaged.contains(id))
        {
            let difference = replay(*id, &trace.journal);
            demand!("replay", difference.is_none(), "{id}: {difference:?}");
        }
    }

    /// An event that has joined a run may be cancelled with it.
    fn is_acted_on(&self, number: usize) -> bool {
        self.runs.values().any(|trace| {
            let has_joined = || {
                trace.records().any(|it| matches!(it, Record::Joined(arrival) if arrival.event.id == number.to_string()))
            };
            let ended_as = |is_meant: fn(Outcome) -> bool| trace.endings().any(|it| is_meant(it.outcome));
            trace.seen.contains(&Mark::Event(number))
                || (trace.event() == number && ended_as(|outcome| outcome != Outcome::Done))
                || (has_joined() && ended_as(|outcome| outcome == Outcome::Cancelled))
        })
    }
}

/// `news` are the records of the commit that starts the run.
fn check_lineage(id: RunId, arrival: &Arrival, news: &[(RunId, Record)], limits: Limits) {
    let Some(lineage) = &arrival.lineage else {
        return;
    };
    let is_within =
        lineage.continuations <= limits.continuations && lineage.follow_ups <= limits.follow_ups;
    demand!("promise 5", is_within, "{id} is one successor too many");
    let hands_over = |(_, record): &(_, Record)| matches!(record, Record::Ended(it) if it.continued_in == Some(id));
    demand!(
        "promise 5",
        lineage.continuations == 0 || news.iter().any(hands_over),
        "{id} continues a run that did not end so"
    );
}
