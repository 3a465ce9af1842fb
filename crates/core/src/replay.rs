//! Holds each record of a journal against what the loop would do in its place today.

use serde::Serialize;
use serde_json::json;

use crate::id::RunId;
use crate::run::{
    Action, Cause, Draft, Ending, Entry, ModelFailure, Nudge, Record, State, Subject, Voice,
    next_action,
};
use crate::store::Status;
use crate::text::excerpt;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Difference {
    /// The record's index.
    pub step: usize,
    pub recorded: Record,
    /// What today's code would do there.
    pub today: String,
}

/// The first record that today's code would not have written.
pub fn replay(id: RunId, journal: &[Entry]) -> Option<Difference> {
    let (first, rest) = journal.split_first()?;
    let difference = |step, entry: &Entry, today| Difference {
        step,
        recorded: entry.record.clone(),
        today,
    };
    let Some(mut state) = State::new(id, first.clone()) else {
        return Some(difference(0, first, "start with an event".to_owned()));
    };
    for (step, entry) in (1..).zip(rest) {
        let action = next_action(&state, entry.at);
        if !follows(&entry.record, &action, &state) {
            return Some(difference(step, entry, describe(&action, &state)));
        }
        state.apply(entry.clone());
    }
    None
}

fn follows(record: &Record, action: &Action, state: &State) -> bool {
    let open_call = |call: usize| {
        let mut slots = state.batch.iter().flat_map(|batch| batch.unfinished());
        slots.find_map(|(index, slot)| (index == call).then(|| slot.target().0))
    };
    match (record, action) {
        (_, Action::Rest) => matches!(record, Record::Retried { .. }),

        // What the loop chooses.
        (_, Action::Record(own)) if own == record => true,
        // The first format's steps have no items.
        (Record::Stepped { calls, .. }, Action::Record(Record::Stepped { calls: own, .. })) => {
            calls == own
        }
        (Record::Began(_), Action::Begin)
        | (Record::Replanned { .. }, Action::Replan)
        | (Record::Checked { .. }, Action::Check)
        | (Record::Reminded, Action::AwaitPerson)
        | (Record::Delegated { .. }, Action::Call | Action::Review(_))
        | (
            Record::Vetted { .. }
            | Record::Requested(_)
            | Record::Planned { .. }
            | Record::Attached(_)
            | Record::FollowUpSet { .. },
            Action::Call,
        ) => true,
        (Record::Compacted(recorded), Action::Compact(own)) => recorded == own,
        // The estimate is a sum over the whole request, so it shows a context that is built otherwise.
        (
            Record::Asking {
                purpose, reserved, ..
            },
            Action::Ask(own),
        ) => purpose == own && reserved.input_tokens == state.prompt(*own).estimated_tokens,
        (Record::CallStarted { call, tool, .. }, Action::Call) => open_call(*call) == Some(tool),
        (Record::Requested(pending), Action::End(_)) => {
            matches!(pending.subject, Subject::Draft { .. })
        }
        (Record::Ended(recorded), Action::End(own)) => {
            let is_sent =
                |it: &Draft| matches!(it, Draft::Edited { edit, .. } if *edit == recorded.text);
            is_same(recorded, own) || state.attempt.drafts.values().any(is_sent)
        }
        (Record::Decided(recorded) | Record::Ended(recorded), Action::Exhaust(own)) => {
            recorded.cause == Cause::Cancelled || recorded.cause == own.cause
        }
        // Whether the next call fits hangs on the model's config, which the journal does not hold.
        (Record::Ended(recorded), Action::Ask(_)) => recorded.cause == Cause::TokenLimit,
        // The outcome of what it has begun.
        (Record::Replied { .. } | Record::ModelFailed { .. }, Action::WriteOff) => true,
        (Record::ModelFailed { failure, .. }, Action::Ask(_)) => *failure == ModelFailure::Outage,
        (Record::CallFinished(finished), _) => open_call(finished.call) == Some(&finished.tool),
        (
            Record::CallDeferred { call, .. }
            | Record::CallAwaitsLogin { call, .. }
            | Record::CallAwaitsInput { call, .. },
            _,
        ) => open_call(*call).is_some(),
        (Record::Requested(pending), _) => {
            matches!(pending.subject, Subject::Repeat(call) | Subject::Input(call) if open_call(call).is_some())
        }

        // What may reach a run at any time.
        (Record::Noted(note), _) => match note.voice {
            Voice::Harness(nudge) => nudge == Nudge::TooManyCalls,
            _ => true,
        },
        // What a run starts with, if it goes on from another.
        (Record::Planned { .. } | Record::Attached(_) | Record::FollowUpSet { .. }, _) => {
            state.setup.is_none()
        }
        (
            Record::Decided(_)
            | Record::Joined(_)
            | Record::Answered(_)
            | Record::PersonReplied(_)
            | Record::ChildRests(_)
            | Record::Returned(_)
            | Record::Locked { .. }
            | Record::Snapshotted { .. }
            | Record::Spent { .. }
            | Record::LeftOut(_)
            | Record::Isolated { .. },
            _,
        ) => true,
        _ => false,
    }
}

/// The reason is left out, as a rollback adds to it.
fn is_same(recorded: &Ending, own: &Ending) -> bool {
    (&recorded.cause, &recorded.text, &recorded.output) == (&own.cause, &own.text, &own.output)
        && (recorded.outcome == own.outcome || recorded.diff.is_some())
}

fn describe(action: &Action, state: &State) -> String {
    match action {
        Action::Begin => "begin".to_owned(),
        Action::Replan => "take today's steps".to_owned(),
        Action::Record(record) => format!("write down {}", json!(record)),
        Action::WriteOff => "wait for the model's reply".to_owned(),
        Action::Ask(purpose) => format!(
            "ask the model ({}), with a request that it puts at {} input tokens",
            json!(purpose),
            state.prompt(*purpose).estimated_tokens
        ),
        Action::Compact(compaction) => format!("compact the context: {}", json!(compaction)),
        Action::Call => {
            let slots = state.batch.iter().flat_map(|batch| batch.unfinished());
            let tools: Vec<_> = slots.map(|(_, slot)| slot.target().0).collect();
            format!("call {}", tools.join(", "))
        }
        Action::Check => "run the agent's check".to_owned(),
        Action::Review(_) => "ask the reviewer".to_owned(),
        Action::AwaitPerson => "wait for a person".to_owned(),
        Action::Withdraw => "take the draft back".to_owned(),
        Action::AwaitChildren => "wait for a sub-agent".to_owned(),
        Action::AwaitStart(until) => format!("wait, as it starts at {until:.0}"),
        Action::AwaitRetry { error, .. } => format!("wait, as the model is unavailable: {error}"),
        Action::Screen => "screen a further event".to_owned(),
        Action::Exhaust(ending) | Action::End(ending) => format!(
            "end as {} ({}) {}",
            Status::from(ending.outcome),
            ending.reason,
            excerpt(&ending.text, 200)
        ),
        Action::Rest => "do nothing, as the run has ended".to_owned(),
    }
}
