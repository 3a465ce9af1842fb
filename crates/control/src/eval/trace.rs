//! What a run did, together with its sub-agents and continuations.

use std::collections::{BTreeSet, VecDeque};

use nightdesk_core::event::Outcome;
use nightdesk_core::id::RunId;
use nightdesk_core::model::{Message, ToolSpec};
use nightdesk_core::run::{
    Answer, CallOutcome, ChildPurpose, DELEGATE, Decision, Ending, Entry, Finished, Record,
    Recording, Report, Slot, Stage, State, Subject,
};
use nightdesk_core::store::StoreError;
use nightdesk_core::tool::SideEffect;
use nightdesk_core::tool::own::Own;
use nightdesk_core::usage::Usage;
use nightdesk_core::{journal, json};
use nightdesk_engine::Decider;
use serde::{Deserialize, Serialize};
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
    pub agent: String,
    pub tool: String,
    /// As the model gave them, or as an approver changed them.
    pub arguments: Value,
    pub fate: Fate,
    pub effect: SideEffect,
    pub needs_approval: bool,
    /// Its run was, when the call reached the gate.
    pub is_untrusted: bool,
    /// What a tool or a person said to it. The harness would say its own words again by itself.
    pub recording: Option<Recording>,
    /// For a workflow's call, unless its step has been done again since.
    pub step: Option<StepResult>,
    /// It is a workflow's step that is a child run, and so is no call to those who read about it.
    pub is_child_step: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// Its item was left out, or a retry took its place.
    NotTried,
    /// The gate did not let it through.
    Refused,
    Denied,
    Failed,
    Made,
}

/// Of one item, if the step has a `for_each`.
#[derive(Clone, Debug, Serialize)]
pub struct StepResult {
    pub workflow: String,
    pub step: String,
    /// The items that it is for, from the outermost workflow's to its own.
    pub items: Vec<String>,
    pub status: StepStatus,
    /// The result, or the error.
    pub text: String,
    pub output: Option<Value>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum StepStatus {
    #[default]
    Done,
    Failed,
    LeftOut,
}

/// One of a trace's runs.
#[derive(Clone)]
struct Member {
    id: RunId,
    agent: String,
    /// The items that it was started for.
    items: Vec<String>,
    /// Where its calls start among the trace's, and where its open batch does.
    first: usize,
    batch: usize,
}

/// A stored run's first state, and the records that follow.
pub async fn read_journal(decider: &Decider, id: RunId) -> Result<(State, Vec<Entry>), StoreError> {
    let mut rest = decider.read(|facts, _| journal::entries(id, facts)).await?;
    let first = State::of(id, rest.drain(..rest.len().min(1)));
    Ok((first.ok_or(StoreError::NoSuchRun(id))?, rest))
}

/// A result as a case's `output` sees it: its JSON if it is that, and otherwise its text.
pub fn value_of(output: Option<&Value>, text: &str) -> Value {
    let parsed = || json::parse(text).ok().filter(|it| !json::is_too_deep(it));
    (output.cloned().or_else(parsed)).unwrap_or_else(|| text.trim().into())
}

impl StepResult {
    pub fn value(&self) -> Value {
        value_of(self.output.as_ref(), &self.text)
    }
}

impl TracedCall {
    pub fn has_passed_gate(&self) -> bool {
        matches!(self.fate, Fate::Made | Fate::Failed)
    }

    pub fn is_change(&self) -> bool {
        self.fate == Fate::Made && self.effect != SideEffect::Read
    }

    fn end(&mut self, fate: Fate, text: &str, output: Option<&Value>) {
        self.fate = fate;
        if let Some(step) = &mut self.step {
            step.status = match fate {
                Fate::Made => StepStatus::Done,
                _ => StepStatus::Failed,
            };
            (step.text, step.output) = (text.to_owned(), output.cloned());
        }
    }
}

impl Trace {
    pub async fn read(decider: &Decider, root: RunId) -> Result<Self, StoreError> {
        let row = decider.store.run(root).await?;
        let first = Member {
            id: root,
            agent: row.ok_or(StoreError::NoSuchRun(root))?.agent,
            items: Vec::new(),
            first: 0,
            batch: 0,
        };
        let (mut trace, mut unread, mut head) = (Self::default(), VecDeque::from([first]), root);
        let mut seen = BTreeSet::new();
        while let Some(mut run) = unread.pop_front() {
            // A retry has a child workflow go on under the same id.
            if !seen.insert(run.id) {
                continue;
            }
            let (mut state, journal) = match read_journal(decider, run.id).await {
                // A sub-agent may have been pruned before its parent.
                Err(StoreError::NoSuchRun(_)) if run.id != root => continue,
                read => read?,
            };
            run.first = trace.calls.len();
            for entry in journal {
                unread.extend(child_of(&run, &state, &entry.record));
                trace.follow(&mut run, &mut state, entry);
            }
            let ending = state.attempt.ending;
            let next = ending.as_ref().and_then(|ending| ending.continued_in);
            match next {
                _ if run.id != head => {}
                Some(next) => head = next,
                None => trace.ending = ending,
            }
            unread.extend(next.map(|id| Member { id, ..run }));
        }
        Ok(trace)
    }

    pub fn tried(&self) -> impl Iterator<Item = &TracedCall> {
        (self.calls.iter()).filter(|call| call.fate != Fate::NotTried)
    }

    pub fn recordings(&self) -> impl Iterator<Item = &Recording> {
        self.tried().filter_map(|call| call.recording.as_ref())
    }

    pub fn step_results(&self) -> Vec<StepResult> {
        self.calls.iter().filter_map(|it| it.step.clone()).collect()
    }

    fn follow(&mut self, run: &mut Member, state: &mut State, entry: Entry) {
        let (mut opened, mut answered) = (None, None);
        let open = self.calls.get_mut(run.batch..).unwrap_or_default();
        match &entry.record {
            Record::Began(setup) => add_new(&mut self.tools, setup.tools.iter().cloned()),
            Record::Replied { usage, .. } => {
                self.steps += 1;
                self.usage += *usage;
                opened = Some(None);
            }
            Record::Stepped { name, .. } => opened = Some(Some(name.clone())),
            Record::ModelFailed { usage, .. } => self.usage += *usage,
            Record::Answered(answer) => answered = take_answer(open, state, answer),
            Record::Returned(report) => take_report(open, state, report),
            Record::CallFinished(finished) => {
                finish(open, state, finished);
                if finished.tool == Own::FindTools.name() {
                    let lines = finished.content.text.lines();
                    let specs = lines.filter_map(|line| serde_json::from_str(line).ok());
                    add_new(&mut self.found_tools, specs);
                }
            }
            other => pass_gate(open, state, other),
        }
        state.apply(entry);

        if let Some((index, answer)) = answered
            && let Some(call) = self.calls.get_mut(run.batch + index)
        {
            let is_question = call.tool == Own::AskUser.name();
            let result = latest_result(state, index)
                .or(answer.text)
                .unwrap_or_default();
            let failed = answer.decision == Decision::Denied;
            let fate = match (failed, call.fate) {
                (false, _) => Fate::Made,
                (true, Fate::Denied) => Fate::Denied,
                (true, _) => Fate::Failed,
            };
            call.end(fate, &result, None);
            call.recording = Some(Recording {
                tool: call.tool.clone(),
                // No question is asked twice in the same words.
                arguments: (!is_question).then(|| call.arguments.clone()),
                result,
                failed,
                untrusted: answer.untrusted,
            });
        }
        if let Some(step) = opened {
            self.open_batch(run, state, step.as_deref());
        }
    }

    fn open_batch(&mut self, run: &mut Member, state: &State, step: Option<&str>) {
        let slots = state.batch.iter().flat_map(|batch| &batch.slots);
        let calls = Vec::from_iter(slots.map(|slot| call_of(run, slot, step)));
        let is_redone =
            |call: &&mut TracedCall| (call.step.as_ref()).is_some_and(|it| Some(&*it.step) == step);
        for earlier in self.calls[run.first..].iter_mut().filter(is_redone) {
            earlier.step = None;
            let is_tried_again = calls.iter().any(|it| it.arguments == earlier.arguments);
            if earlier.fate != Fate::Made && is_tried_again {
                earlier.fate = Fate::NotTried;
            }
        }
        run.batch = self.calls.len();
        self.calls.extend(calls);
    }
}

/// It counts as tried once a record says so.
fn call_of(run: &Member, slot: &Slot, step: Option<&str>) -> TracedCall {
    let (tool, arguments) = slot.target();
    let result = |step: &str| StepResult {
        workflow: run.agent.clone(),
        step: step.to_owned(),
        items: run.items.iter().cloned().chain(slot.item.label()).collect(),
        status: match slot.item.is_left_out() {
            true => StepStatus::LeftOut,
            false => StepStatus::Failed,
        },
        text: slot.failure().unwrap_or_default().to_owned(),
        output: None,
    };
    TracedCall {
        agent: run.agent.clone(),
        tool: tool.to_owned(),
        arguments: arguments.clone(),
        // A model has asked for the call, even if the run ends before it.
        fate: step.map_or(Fate::Refused, |_| Fate::NotTried),
        effect: SideEffect::Read,
        needs_approval: false,
        is_untrusted: false,
        recording: None,
        step: step.map(result),
        is_child_step: step.is_some() && tool == DELEGATE,
    }
}

fn slot(state: &State, call: usize) -> Option<&Slot> {
    state.batch.as_ref()?.slots.get(call)
}

fn child_of(run: &Member, state: &State, record: &Record) -> Option<Member> {
    let Record::Delegated {
        child,
        agent,
        purpose,
        ..
    } = record
    else {
        return None;
    };
    let item = match purpose {
        ChildPurpose::Call(call) => slot(state, *call).and_then(|it| it.item.label()),
        ChildPurpose::Veto(_) | ChildPurpose::Review => None,
    };
    Some(Member {
        id: *child,
        agent: agent.clone(),
        items: run.items.iter().cloned().chain(item).collect(),
        ..*run
    })
}

/// The records on a call's way to its start. `open` are the calls of the open batch.
fn pass_gate(open: &mut [TracedCall], state: &State, record: &Record) {
    let index = match record {
        Record::Vetted { call, .. }
        | Record::CallStarted { call, .. }
        | Record::Delegated {
            purpose: ChildPurpose::Call(call),
            ..
        } => Some(*call),
        Record::Requested(pending) => pending.subject.call(),
        _ => None,
    };
    let Some(call) = index.and_then(|index| open.get_mut(index)) else {
        return;
    };
    call.is_untrusted = state.untrusted;
    match record {
        // What a hook makes of them is left out, as no trial runs it.
        Record::Vetted { arguments, .. } if is_unquoted(&call.arguments, arguments) => {
            call.arguments = arguments.clone();
        }
        Record::Requested(pending) => {
            call.needs_approval |=
                matches!(pending.subject, Subject::Call(_)) && !pending.is_in_doubt;
        }
        Record::CallStarted { effect, .. } => (call.fate, call.effect) = (Fate::Made, *effect),
        Record::Delegated { .. } => call.fate = Fate::Made,
        _ => {}
    }
}

fn is_unquoted(given: &Value, settled: &Value) -> bool {
    match (given, settled) {
        (Value::String(text), _) if !settled.is_string() => {
            json::parse(text).is_ok_and(|inner| is_unquoted(&inner, settled))
        }
        (Value::Object(given), Value::Object(settled)) => {
            given.keys().eq(settled.keys())
                && given
                    .values()
                    .zip(settled.values())
                    .all(|(a, b)| is_unquoted(a, b))
        }
        (Value::Array(given), Value::Array(settled)) => {
            given.len() == settled.len()
                && given.iter().zip(settled).all(|(a, b)| is_unquoted(a, b))
        }
        _ => given == settled,
    }
}

fn finish(open: &mut [TracedCall], state: &State, finished: &Finished) {
    let (Some(slot), Some(call)) = (slot(state, finished.call), open.get_mut(finished.call)) else {
        return;
    };
    let (was_started, failed) = (
        matches!(slot.stage, Stage::Started(_)),
        finished.outcome != CallOutcome::Worked,
    );
    let fate = match (failed, was_started) {
        (false, _) => Fate::Made,
        (true, true) => Fate::Failed,
        (true, false) => Fate::Refused,
    };
    call.end(fate, &finished.content.text, None);
    call.recording = was_started.then(|| Recording {
        tool: call.tool.clone(),
        arguments: Some(call.arguments.clone()),
        result: finished.content.text.clone(),
        failed,
        untrusted: finished.untrusted,
    });
}

fn take_report(open: &mut [TracedCall], state: &State, Report { child, ending, .. }: &Report) {
    let Some((ChildPurpose::Call(index), _)) = state.attempt.children.get(child) else {
        return;
    };
    match (open.get_mut(*index), ending.outcome) {
        (Some(call), Outcome::Done | Outcome::Skipped) => {
            call.end(Fate::Made, &ending.text, ending.output.as_ref());
        }
        (Some(call), _) => call.end(Fate::Failed, &ending.reason, None),
        (None, _) => {}
    }
}

/// Gives the call whose result is this answer. An approved call has its result still to come.
fn take_answer(open: &mut [TracedCall], state: &State, answer: &Answer) -> Option<(usize, Answer)> {
    let mut questions = state.attempt.questions.iter().map(|it| &it.pending);
    let pending = questions.find(|it| it.id == answer.request)?;
    let index = pending.subject.call()?;
    let call = open.get_mut(index)?;
    match (&pending.subject, answer.decision) {
        (Subject::Call(_) | Subject::Repeat(_), Decision::Approved) => {
            if let Some(changed) = &answer.arguments {
                call.arguments = changed.clone();
            }
            return None;
        }
        (Subject::Input(_), _) => return None,
        (Subject::Call(_), Decision::Denied) if !pending.is_in_doubt => call.fate = Fate::Denied,
        (Subject::Call(_), Decision::Answered) => call.effect = SideEffect::Once,
        _ => {}
    }
    Some((index, answer.clone()))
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
