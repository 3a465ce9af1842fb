//! A journal as moments: each call of a model or tool is joined with what came of it.

use std::collections::HashMap;

use nightdesk_core::id::RunId;
use nightdesk_core::run::{ChildPurpose, Entry, Record, State};
use nightdesk_core::store::StoreError;
use serde::Serialize;

pub struct Timeline {
    pub moments: Vec<Moment>,
    /// After the last record.
    pub state: State,
}

#[derive(Serialize)]
pub struct Moment {
    /// In the journal, as the command line counts too.
    index: u32,
    entry: Entry,
    /// The reply or result, once there is one.
    outcome: Option<Record>,
    /// The tool that the record is about.
    tool: Option<String>,
    /// That tool's arguments, those that a person gave it, or the event's payload.
    json: Option<String>,
}

/// What a moment that has begun waits for.
#[derive(PartialEq, Eq, Hash)]
enum Awaited {
    Reply,
    Result(usize),
}

impl Timeline {
    pub fn of(id: RunId, journal: Vec<Entry>) -> Result<Self, StoreError> {
        let first = journal.first().cloned();
        let state = first.and_then(|first| State::new(id, first));
        let mut state = state.ok_or(StoreError::NoSuchRun(id))?;
        let (mut moments, mut open) = (Vec::<Moment>::new(), HashMap::<_, usize>::new());
        for (index, entry) in (0..).zip(journal) {
            let (begins, ends) = match &entry.record {
                Record::Asking { .. } => (Some(Awaited::Reply), None),
                Record::CallStarted { call, .. } => (Some(Awaited::Result(*call)), None),
                Record::Replied { .. } | Record::ModelFailed { .. } => (None, Some(Awaited::Reply)),
                Record::CallFinished(finished) => (None, Some(Awaited::Result(finished.call))),
                _ => (None, None),
            };
            let outcome = ends.as_ref().map(|_| entry.record.clone());
            // A call that is made again after a crash is still one call.
            let is_repeat =
                matches!(&begins, Some(call @ Awaited::Result(_)) if open.contains_key(call));
            match ends.and_then(|awaited| open.remove(&awaited)) {
                Some(begun) => moments[begun].outcome = outcome,
                None if is_repeat || is_bookkeeping(&entry.record) => {}
                None => {
                    open.extend(begins.map(|awaited| (awaited, moments.len())));
                    moments.push(Moment::new(index, entry.clone(), outcome, &state));
                }
            }
            // Calls are numbered afresh in each turn.
            if matches!(
                entry.record,
                Record::Replied { .. } | Record::Stepped { .. }
            ) {
                open.clear();
            }
            if index > 0 {
                state.apply(entry);
            }
        }
        Ok(Self { moments, state })
    }
}

fn is_bookkeeping(record: &Record) -> bool {
    if let Record::Began(setup) = record {
        return setup.examples.is_empty();
    }
    matches!(
        record,
        Record::Locked { .. }
            | Record::Snapshotted { .. }
            | Record::Vetted { .. }
            | Record::CallAwaitsInput { .. }
            | Record::Planned { .. }
            | Record::Decided(_)
    )
}

impl Moment {
    fn new(index: u32, entry: Entry, outcome: Option<Record>, before: &State) -> Self {
        let call = match &entry.record {
            Record::CallStarted { call, .. }
            | Record::Delegated {
                purpose: ChildPurpose::Call(call) | ChildPurpose::Veto(call),
                ..
            } => Some(*call),
            Record::CallFinished(finished) => Some(finished.call),
            Record::Requested(pending) => pending.subject.call(),
            _ => None,
        };
        let target = call.and_then(|call| Some(before.batch.as_ref()?.slots.get(call)?.target()));
        let json = match &entry.record {
            Record::Arrived(arrival) => Some(&arrival.event.payload),
            Record::Answered(answer) => answer.arguments.as_ref(),
            _ => target.map(|(_, arguments)| arguments),
        };
        Self {
            index,
            outcome,
            tool: target.map(|(tool, _)| tool.to_owned()),
            json: json.map(|json| format!("{json:#}")),
            entry,
        }
    }
}
