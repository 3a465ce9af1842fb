//! What a run did, together with its sub-agents and continuations.

use std::collections::VecDeque;

use nightdesk_core::id::RunId;
use nightdesk_core::journal;
use nightdesk_core::model::{Message, ToolSpec};
use nightdesk_core::run::{
    Answer, CallOutcome, Decision, Ending, Entry, Finished, Record, Recording, Stage, State,
    Subject,
};
use nightdesk_core::store::StoreError;
use nightdesk_core::tool::own::Own;
use nightdesk_core::usage::Usage;
use nightdesk_engine::Decider;
use serde_json::Value;

#[derive(Debug, Default)]
pub struct Trace {
    /// Each that a model or a workflow asked for.
    pub calls: Vec<TracedCall>,
    /// Model replies.
    pub steps: u32,
    pub usage: Usage,
    /// That of the last continuation, once it has ended.
    pub ending: Option<Ending>,
    /// The tools that the models were told about at the start.
    pub tools: Vec<ToolSpec>,
    /// Those that they looked up.
    pub found_tools: Vec<ToolSpec>,
}

#[derive(Debug)]
pub struct TracedCall {
    pub tool: String,
    pub arguments: Value,
    /// The gate did not let it through.
    pub is_refused: bool,
    /// What a tool or a person said to it. The harness would say its own words again by itself.
    pub recording: Option<Recording>,
}

/// A stored run's first state, and the records that follow.
pub async fn read_journal(decider: &Decider, id: RunId) -> Result<(State, Vec<Entry>), StoreError> {
    let mut rest = decider.read(|facts, _| journal::entries(id, facts)).await?;
    let first = State::of(id, rest.drain(..rest.len().min(1)));
    Ok((first.ok_or(StoreError::NoSuchRun(id))?, rest))
}

impl Trace {
    pub async fn read(decider: &Decider, root: RunId) -> Result<Self, StoreError> {
        let (mut trace, mut unread, mut head) = (Self::default(), VecDeque::from([root]), root);
        while let Some(id) = unread.pop_front() {
            let (mut state, journal) = match read_journal(decider, id).await {
                // A sub-agent may have been pruned before its parent.
                Err(StoreError::NoSuchRun(_)) if id != root => continue,
                read => read?,
            };
            let mut batch = 0;
            for entry in journal {
                if let Record::Delegated { child, .. } = entry.record {
                    unread.push_back(child);
                }
                trace.follow(&mut state, entry, &mut batch);
            }
            let ending = state.attempt.ending;
            let next = ending.as_ref().and_then(|ending| ending.continued_in);
            unread.extend(next);
            match next {
                _ if id != head => {}
                Some(next) => head = next,
                None => trace.ending = ending,
            }
        }
        Ok(trace)
    }

    pub fn recordings(&self) -> impl Iterator<Item = &Recording> {
        self.calls.iter().filter_map(|call| call.recording.as_ref())
    }

    /// `batch` is where the run's open batch starts in `calls`.
    fn follow(&mut self, state: &mut State, entry: Entry, batch: &mut usize) {
        let opens_batch = matches!(
            entry.record,
            Record::Replied { .. } | Record::Stepped { .. }
        );
        let mut answered = None;
        match &entry.record {
            Record::Began(setup) => add_new(&mut self.tools, setup.tools.iter().cloned()),
            Record::Replied { usage, .. } => {
                self.steps += 1;
                self.usage += *usage;
            }
            Record::ModelFailed { usage, .. } => self.usage += *usage,
            Record::CallFinished(finished) => self.finish(state, finished, *batch),
            Record::Answered(answer) => {
                answered = settled_call(state, answer).zip(Some(answer.clone()))
            }
            _ => {}
        }
        state.apply(entry);

        if let Some((index, answer)) = answered
            && let Some(call) = self.calls.get_mut(*batch + index)
        {
            let is_question = call.tool == Own::AskUser.name();
            call.recording = Some(Recording {
                tool: call.tool.clone(),
                // No question is asked twice in the same words.
                arguments: (!is_question).then(|| call.arguments.clone()),
                result: latest_result(state, index)
                    .or(answer.text)
                    .unwrap_or_default(),
                failed: answer.decision == Decision::Denied,
            });
        }
        if opens_batch {
            *batch = self.calls.len();
            let slots = state.batch.iter().flat_map(|batch| &batch.slots);
            self.calls.extend(slots.map(|slot| TracedCall {
                tool: slot.target().0.to_owned(),
                arguments: slot.target().1.clone(),
                is_refused: false,
                recording: None,
            }));
        }
    }

    fn finish(&mut self, state: &State, finished: &Finished, batch: usize) {
        let slot = state
            .batch
            .as_ref()
            .and_then(|batch| batch.slots.get(finished.call));
        let (Some(slot), Some(call)) = (slot, self.calls.get_mut(batch + finished.call)) else {
            return;
        };
        let (was_made, failed) = (
            matches!(slot.stage, Stage::Started(_)),
            finished.outcome != CallOutcome::Worked,
        );
        call.is_refused = failed && !was_made;
        call.recording = was_made.then(|| Recording {
            tool: call.tool.clone(),
            arguments: Some(call.arguments.clone()),
            result: finished.content.text.clone(),
            failed,
        });
        if call.tool == Own::FindTools.name() {
            let lines = finished.content.text.lines();
            let specs = lines.filter_map(|line| serde_json::from_str(line).ok());
            add_new(&mut self.found_tools, specs);
        }
    }
}

/// The call whose result is this answer. An approved call has its result still to come.
fn settled_call(state: &State, answer: &Answer) -> Option<usize> {
    let mut open = state.attempt.questions.iter().map(|it| &it.pending);
    match open.find(|it| it.id == answer.request)?.subject {
        Subject::Question(call) => Some(call),
        Subject::Call(call) | Subject::Repeat(call) => {
            (answer.decision != Decision::Approved).then_some(call)
        }
        Subject::Draft { .. } => None,
    }
}

/// As the model was told it.
fn latest_result(state: &State, call: usize) -> Option<String> {
    let mut latest_first = state.history_from(0).into_iter().rev();
    latest_first.find_map(|message| match message {
        Message::Results(results) => Some(results.get(call)?.content.text.clone()),
        _ => None,
    })
}

fn add_new(known: &mut Vec<ToolSpec>, specs: impl Iterator<Item = ToolSpec>) {
    for spec in specs {
        if !known.iter().any(|other| other.name == spec.name) {
            known.push(spec);
        }
    }
}
