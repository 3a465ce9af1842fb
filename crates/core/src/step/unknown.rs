//! Keeps track, across a task's and a thread's runs, of calls whose outcome is not known.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::context::Context;
use super::rounds::Loops;
use super::{CallTicket, Wait};
use crate::facts::Decided;
use crate::id::RunId;
use crate::run::{Batch, CallOutcome, Slot, UnknownCall, canonical};
use crate::store::{Json, Key, Op};
use crate::tool::{Reach, SideEffect, ToolPolicy};
use crate::{journal, keys};

/// How long other runs know of an unknown outcome, at the least.
const UNKNOWN_LASTS: Duration = Duration::from_hours(30 * 24);
/// Between two looks at another run's identical call.
const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_mins(1);

/// Why a call may have been made already.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Earlier {
    No,
    UnknownOutcome,
    /// The store was restored at this time, after the run's event.
    Restored(Timestamp),
    Rerun,
    /// Its step has been done before, with other arguments.
    Redone,
    /// An earlier round of its loop has made it, under another idempotency key.
    Repeated,
}

/// What is known of earlier calls that are identical to one that is about to be made.
pub(super) struct Precedent {
    pub earlier: Earlier,
    pub idempotency_key: String,
    /// The run that has started an identical call whose outcome is not known, and when.
    started: Option<(RunId, Timestamp)>,
    /// The call's documents, as they were found. Only a change to the outside has any.
    documents: Vec<(Key, Option<Json>)>,
    once_worked: Vec<Op>,
}

impl Precedent {
    pub fn of(run: &Context, call: usize, slot: &Slot, policy: ToolPolicy) -> Decided<Self> {
        let own_key = own_key(run, call);
        if policy.effect == SideEffect::Read {
            return Ok(Self {
                earlier: Earlier::No,
                idempotency_key: own_key,
                started: None,
                documents: Vec::new(),
                once_worked: Vec::new(),
            });
        }
        let (state, (tool, arguments)) = (run.state, slot.target());
        let keys = if policy.reach == Reach::Outside {
            document_keys(run, slot)
        } else {
            Vec::new()
        };
        let found = run
            .facts
            .all_raw(&[&keys[..], &[keys::restored()]].concat())?;
        let unknown = found[..keys.len()]
            .iter()
            .flatten()
            .next()
            .map(|json| json.parse::<UnknownCall>())
            .transpose()?;
        let is_same = |(other, own): &(String, Value)| {
            other == tool && canonical(own) == canonical(arguments)
        };
        let restored = run
            .facts
            .document(&keys::restored())?
            .filter(|at| state.arrival.event.time <= *at);
        let loops = Loops::of(run, call, slot)?;
        // A person who approves the repeat of a `once` call wants it to take effect again.
        let last_key = (loops.last_key()).filter(|_| policy.effect == SideEffect::Idempotent);
        let known_key = unknown.as_ref().map(|call| &call.idempotency_key);
        let idempotency_key = known_key.or(last_key).map_or(own_key, String::clone);
        Ok(Self {
            once_worked: loops.remember(&idempotency_key, expiry(run)),
            earlier: match restored {
                _ if unknown.is_some() || state.unknown.iter().any(is_same) => {
                    Earlier::UnknownOutcome
                }
                Some(at) => Earlier::Restored(at),
                None if slot.is_restarted => Earlier::Redone,
                None if state.arrival.is_rerun => Earlier::Rerun,
                None if loops.is_repeat() && last_key.is_none() => Earlier::Repeated,
                None => Earlier::No,
            },
            idempotency_key,
            started: unknown.and_then(|call| call.started),
            documents: keys
                .into_iter()
                .zip(found.into_iter().map(Option::<&Json>::cloned))
                .collect(),
        })
    }

    /// An item waits while another run is still at an identical call. It would be given that call's
    /// key, and the service would take its change for a repeat.
    pub fn wait(&self, run: &Context, slot: &Slot) -> Decided<Option<Wait>> {
        let by_another = self.started.filter(|(other, _)| *other != run.row.id);
        let Some((other, since)) = by_another.filter(|_| run.state.arrival.is_for_item) else {
            return Ok(None);
        };
        let row = run.facts.run(other)?;
        if row.is_none_or(|row| row.status.has_ended()) {
            return Ok(None);
        }
        let state = journal::state(other, run.facts)?;
        let call = canonical(&json!(slot.target()));
        let mut open = state.batch.iter().flat_map(Batch::unfinished);
        let is_open =
            open.any(|(_, it)| it.effect.is_some() && canonical(&json!(it.target())) == call);
        let pause = run.env.now.duration_since(since).unsigned_abs() / 2;
        Ok(is_open.then(|| Wait::IdenticalCall {
            run: other,
            look_at: run.env.now + pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE),
        }))
    }

    /// For the commit that starts the call. It is refused if another run has started one since.
    pub fn start(&self, run: &Context) -> Vec<Op> {
        let document = UnknownCall {
            idempotency_key: self.idempotency_key.clone(),
            started: Some((run.row.id, run.env.now)),
        };
        let expires = expiry(run);
        let write = |(key, value): (Key, _)| {
            [
                Op::Expect {
                    key: key.clone(),
                    value,
                },
                Op::put(key, &document, Some(expires)),
            ]
        };
        self.documents.iter().cloned().flat_map(write).collect()
    }

    pub fn ticket(&self, call: usize, policy: ToolPolicy) -> CallTicket {
        let documents = self
            .documents
            .iter()
            .map(|(key, found)| (key.clone(), found.is_some()));
        CallTicket {
            call,
            policy,
            documents: documents.collect(),
            once_worked: self.once_worked.clone(),
        }
    }
}

/// For the commit that records how the call ended. A refusal says nothing of earlier calls.
pub(super) fn finish(ticket: &CallTicket, outcome: CallOutcome) -> Vec<Op> {
    let is_settled = |was_there: bool| match outcome {
        CallOutcome::Worked => true,
        CallOutcome::Failed => !was_there,
        CallOutcome::Unknown => false,
    };
    let settled = ticket
        .documents
        .iter()
        .filter(|(_, was_there)| is_settled(*was_there));
    let made = (ticket.once_worked.iter()).filter(|_| outcome == CallOutcome::Worked);
    let deleted = settled.map(|(key, _)| Op::Delete(key.clone()));
    deleted.chain(made.cloned()).collect()
}

/// For the commit that records a person's word that the call was made.
pub(super) fn settle(run: &Context, call: usize, slot: &Slot) -> Vec<Op> {
    let deleted = document_keys(run, slot).into_iter().map(Op::Delete);
    let made = Loops::unread(run, call, slot).remember(&own_key(run, call), expiry(run));
    deleted.chain(made).collect()
}

fn own_key(run: &Context, call: usize) -> String {
    format!("{}-{}-{call}", run.row.id, run.batch_number())
}

/// Of a document about a call that is made now.
fn expiry(run: &Context) -> Timestamp {
    run.env.now + run.policy.daemon.retention.max(UNKNOWN_LASTS)
}

/// The same arguments make another call if the event binds them to another person or order.
fn document_keys(run: &Context, slot: &Slot) -> Vec<Key> {
    let ((tool, arguments), state) = (slot.target(), run.state);
    let binding = run
        .policy
        .tools
        .get(tool)
        .map(|tool| tool.binding(&state.arrival.event));
    let call = canonical(&json!([tool, arguments, binding]));
    let thread = run
        .row
        .thread
        .as_ref()
        .or(state.audience.owner.thread.as_ref());
    let in_thread = thread.map(|thread| keys::unknown_call(thread, &call));
    [keys::unknown_call(state.lineage.root, &call)]
        .into_iter()
        .chain(in_thread)
        .collect()
}
