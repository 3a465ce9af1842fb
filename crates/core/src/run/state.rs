//! Where a run stands: its journal, folded.

mod apply;
mod calls;
mod turns;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::answer::{self, Accepted};
use super::repeats::Repeats;
use super::workflow::WorkflowProgress;
use super::{
    Allowance, Arrival, Audience, Batch, Cause, ChildPurpose, Conversation, Destination, Ending,
    Entry, Limits, Lineage, Omission, Pending, PersonReply, Purpose, Record, Resume, Round, Setup,
    Window, WorkflowStep, example, skip,
};
use crate::event::Origin;
use crate::id::RunId;
use crate::model::{Content, Media, Message, Stop, ToolSpec, ToolUse};
use crate::store::Key;
use crate::text::excerpt;
use crate::tool::own::PlanItem;
use crate::usage::Usage;

const OUTAGE_PATIENCE: Duration = Duration::from_hours(24);
const SUMMARISE: &str = "Summarise the conversation so far, for yourself: the summary will replace it. \
    Keep every fact, name, number, decision, instruction and file name that the rest of the work may need. Be brief.";

#[derive(Clone, Debug)]
pub struct State {
    pub id: RunId,
    pub arrival: Arrival,
    pub lineage: Lineage,
    pub setup: Option<Arc<Setup>>,
    pub conversation: Conversation,
    /// The length of the journal.
    pub records: u32,
    pub untrusted: bool,
    pub audience: Audience,
    /// The model has been shown the mask in place of a secret, and may take it for the value.
    pub has_seen_mask: bool,
    /// It has passed its thread to a person.
    pub has_handed_off: bool,
    /// A person's replies that it must add to the thread's history, as its model has not read them.
    pub replies: Vec<PersonReply>,
    /// A person's replies that have come since its model was last asked. What it had decided by
    /// then, or a workflow does at all, may be what that person has already done.
    pub unheeded: Vec<PersonReply>,
    /// What it has left out since its latest turn or step.
    pub left_out: Vec<Omission>,
    /// Over all attempts, sub-agents included.
    pub usage: Usage,
    /// `usage` lacks a child that outlived its parent.
    pub has_unreported_spend: bool,
    pub attempt: Attempt,
    pub asking: Option<Reservation>,
    pub batch: Option<Batch>,
    /// Calls whose outcome is unknown.
    pub unknown: Vec<(String, Value)>,
    /// Those of them that no identical call has made good since.
    pub unresolved: Vec<(String, Value)>,
    pub plan: Vec<PlanItem>,
    pub attached: Vec<Media>,
    pub follow_up: Option<RunId>,
    pub follow_up_due: Option<Timestamp>,
    /// Further events that have not been screened yet.
    pub joined: VecDeque<Arrival>,
    /// Those that have passed, and that the model has not been shown yet.
    pub unheard: Vec<Arrival>,
    /// Of those that it has been shown.
    pub heard_from: Vec<Origin>,
    /// What operators and further events have added to the task.
    pub directions: Vec<String>,
    /// One line for each call that has changed something, or may have, and for each sub-agent.
    pub changes: Vec<String>,
    /// The files of all the events that it has taken in.
    pub received_files: Vec<Media>,
    /// Unscreened events that were cancelled with the run. A retry takes them up.
    cancelled_events: Vec<Arrival>,
    batches: u32,
    /// Notes that wait for the batch to end, or the run to begin.
    held_notes: Vec<Content>,
    worked_until: Timestamp,
    pub(super) workflow: WorkflowProgress,
}

/// What `runs retry` starts afresh.
#[derive(Clone, Debug, Default)]
pub struct Attempt {
    pub limits: Limits,
    pub steps: u32,
    pub worked: Duration,
    pub usage: Usage,
    pub lock: Option<HeldLock>,
    /// The run whose snapshot a failure would restore.
    pub snapshot: Option<RunId>,
    pub isolated_at: Option<u32>,
    /// Only a workflow's items can have more than one.
    pub questions: Vec<Question>,
    pub children: BTreeMap<RunId, (ChildPurpose, Allowance)>,
    /// Those of them that wait for a person, and hold up no other.
    pub resting: BTreeSet<RunId>,
    /// How a workflow that is retried goes on, until it has taken today's steps.
    pub resume: Option<Resume>,
    pub drafts: BTreeMap<Destination, Draft>,
    /// The requests that nobody decided in time, in words.
    pub expired: Vec<String>,
    pub answered_by_person: Option<AnsweredByPerson>,
    /// Model failures since the last reply.
    pub outages: u32,
    pub verdict: Option<Ending>,
    pub ending: Option<Ending>,
    /// What its sub-agents went past. A workflow keeps that with each step's calls.
    pub(super) errors_below: Vec<String>,
    pub(super) outage: Option<Outage>,
    pub(super) answer: Option<Answered>,
    pub(super) repeats: Repeats,
    pub(super) is_warned: bool,
    pub(super) is_warned_of_limit: bool,
    /// What the latest reply had reserved, and what it used.
    pub(super) latest_call: (Usage, Usage),
    pub(super) is_winding_up: bool,
    pub(super) bad_answers: u32,
    pub(super) broken_turns: u32,
    pub(super) too_long: u32,
    pub(super) failed_checks: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct HeldLock {
    pub name: String,
    pub under: Vec<RunId>,
}

impl HeldLock {
    pub fn key(&self) -> Key {
        crate::keys::lock(&self.name, &self.under)
    }
}

/// A person replied before the run began. It only takes its events into the thread's history.
#[derive(Clone, Debug)]
pub struct AnsweredByPerson {
    pub name: String,
    /// The further events that had joined it by then.
    pub events: Vec<RunId>,
}

/// What a person made of a draft.
#[derive(Clone, Debug, PartialEq)]
pub enum Draft {
    Approved(String),
    Edited { draft: String, edit: String },
    Dropped,
}

/// The request that a run waits on.
#[derive(Clone, Debug)]
pub struct Question {
    pub pending: Pending,
    pub since: Timestamp,
    pub remind_at: Option<Timestamp>,
}

impl Question {
    pub fn due(&self) -> Timestamp {
        self.remind_at.unwrap_or(self.pending.expires)
    }
}

#[derive(Clone, Debug)]
pub struct Reservation {
    pub purpose: Purpose,
    pub usage: Usage,
    pub at: Timestamp,
}

#[derive(Clone, Debug)]
pub(super) struct Outage {
    pub since: Timestamp,
    /// Of the latest failure.
    pub latest: Timestamp,
    pub error: String,
    pub retry_at: Option<Timestamp>,
}

/// A turn without calls that nothing has followed yet.
#[derive(Clone, Debug)]
pub(super) struct Answered {
    pub text: String,
    pub stop: Stop,
    pub purpose: Purpose,
    pub is_checked: bool,
    pub is_reviewed: bool,
}

/// The part of a model request that changes as the run goes on.
#[derive(Clone, Debug)]
pub struct Prompt {
    pub messages: Arc<Vec<Message>>,
    pub tool_use: ToolUse,
    pub output: Option<Value>,
    pub stable_from: usize,
    pub estimated_tokens: u64,
}

impl State {
    /// `None` unless the entry is a run's first.
    pub fn new(id: RunId, first: Entry) -> Option<Self> {
        let Record::Arrived(arrival) = first.record else {
            return None;
        };
        Some(Self::starting_with(id, *arrival, first.at))
    }

    pub fn starting_with(id: RunId, arrival: Arrival, at: Timestamp) -> Self {
        Self {
            id,
            lineage: arrival
                .lineage
                .clone()
                .unwrap_or_else(|| Lineage::of_root(id)),
            untrusted: arrival.untrusted,
            audience: arrival.audience.clone(),
            has_seen_mask: false,
            has_handed_off: false,
            replies: Vec::new(),
            unheeded: Vec::new(),
            has_unreported_spend: false,
            left_out: Vec::new(),
            received_files: arrival.files.clone(),
            arrival,
            setup: None,
            conversation: Conversation::new(id, Window::default(), 0),
            records: 1,
            usage: Usage::default(),
            attempt: Attempt::default(),
            asking: None,
            batch: None,
            unknown: Vec::new(),
            unresolved: Vec::new(),
            plan: Vec::new(),
            attached: Vec::new(),
            follow_up: None,
            follow_up_due: None,
            joined: VecDeque::new(),
            unheard: Vec::new(),
            heard_from: Vec::new(),
            directions: Vec::new(),
            changes: Vec::new(),
            cancelled_events: Vec::new(),
            batches: 0,
            held_notes: Vec::new(),
            worked_until: at,
            workflow: WorkflowProgress::default(),
        }
    }

    /// `None` unless the journal has its start.
    pub fn of(id: RunId, journal: impl IntoIterator<Item = Entry>) -> Option<Self> {
        let mut entries = journal.into_iter();
        let mut state = Self::new(id, entries.next()?)?;
        entries.for_each(|entry| state.apply(entry));
        Some(state)
    }

    /// The first event goes first, so further ones wait until the run has begun or is to end.
    pub fn has_event_to_screen(&self) -> bool {
        !self.joined.is_empty()
            && match &self.attempt.verdict {
                Some(verdict) => {
                    self.setup.is_none()
                        && !matches!(verdict.cause, Cause::Cancelled | Cause::Crash)
                }
                None => self.setup.is_some(),
            }
    }

    pub fn is_workflow(&self) -> bool {
        self.setup
            .as_ref()
            .is_some_and(|setup| !setup.steps.is_empty())
    }

    /// Those that the model has been told about.
    pub fn tools(&self) -> &[ToolSpec] {
        self.setup.as_ref().map_or(&[], |setup| &setup.tools)
    }

    /// The most of one result that is shown at once. A workflow's templates take any size.
    pub fn result_bytes(&self) -> usize {
        match self.is_workflow() {
            true => usize::MAX,
            false => self.conversation.window().result_bytes(),
        }
    }

    /// The steps that a workflow passes over on its way to `step`, or to its end.
    pub fn steps_left_out(&self, step: Option<usize>) -> Vec<Omission> {
        self.workflow.left_out(self.steps(), &self.arrival, step)
    }

    pub fn steps(&self) -> &[WorkflowStep] {
        self.setup.as_ref().map_or(&[], |setup| &setup.steps)
    }

    /// The workflow's step whose calls are under way.
    pub fn open_step(&self) -> Option<&WorkflowStep> {
        self.batch.as_ref().and(self.workflow.step(self.steps()))
    }

    /// The loops that one of its calls is in, from the outermost.
    pub fn rounds(&self, call: Option<usize>) -> Vec<Round> {
        let mut rounds = self.arrival.rounds.clone();
        if let (Some(step), Some(batch), Some(call)) = (self.open_step(), &self.batch, call) {
            rounds.extend(self.workflow.returns.round(self.id, self.steps(), step));
            for round in &mut rounds {
                round.enter(step, &batch.slots[call].item, batch.equal_before(call));
            }
        }
        rounds
    }

    /// Why a workflow cannot go on so under these steps, if it cannot.
    pub fn objection_to(&self, resume: &Resume, steps: &[WorkflowStep]) -> Option<String> {
        match (self.is_workflow(), steps.is_empty()) {
            (true, false) => (self.workflow)
                .position_after(resume, steps, self.batch.as_ref())
                .and_then(|next| self.workflow.require_reached(&next, self.steps(), steps))
                .err(),
            (true, true) => Some("its workflow has become an agent".to_owned()),
            (false, _) => (*resume != Resume::Failed)
                .then(|| "only a workflow that has begun has steps to choose from".to_owned()),
        }
    }

    pub fn errors_of_sub_agents(&self) -> Option<String> {
        let errors = &self.attempt.errors_below;
        (!errors.is_empty()).then(|| excerpt(&errors.join("; "), 1_000))
    }

    pub fn is_asking_about(&self, call: usize) -> bool {
        (self.attempt.questions.iter()).any(|open| open.pending.subject.call() == Some(call))
    }

    /// The open request that will next need a reminder, or expire.
    pub fn next_question(&self) -> Option<&Question> {
        self.attempt.questions.iter().min_by_key(|open| open.due())
    }

    pub fn prompt(&self, purpose: Purpose) -> Prompt {
        let all = self.conversation.messages();
        let mut messages = match purpose {
            Purpose::Turn | Purpose::LastWords => all.clone(),
            Purpose::Summary(end) => {
                let head = all.iter().take(end).cloned();
                Arc::new(head.chain([Message::user(SUMMARISE)]).collect())
            }
        };
        let (tool_use, output) = match purpose {
            Purpose::Turn => (
                ToolUse::Allowed,
                self.setup.as_ref().and_then(|setup| {
                    let schema = setup.output.as_ref()?;
                    Some(match setup.skips_by_answer {
                        true => skip::widened(schema),
                        false => schema.clone(),
                    })
                }),
            ),
            _ => (ToolUse::Forbidden, None),
        };
        if let Some(setup) = self.setup.as_ref().filter(|it| !it.examples.is_empty())
            && let Some(Message::User(task)) =
                Arc::make_mut(&mut messages).get_mut(self.conversation.opening())
        {
            task.text += &example::below_task(&setup.examples);
        }
        Prompt {
            estimated_tokens: self.conversation.tokens(messages.len()),
            stable_from: self.conversation.stable_from().min(messages.len()),
            messages,
            tool_use,
            output,
        }
    }

    /// What neither this run nor its running children have a claim on.
    pub fn allowance(&self) -> Allowance {
        let promised = self
            .attempt
            .children
            .values()
            .map(|(_, given)| given.if_all_used());
        promised.fold(
            self.attempt.limits.allowance().less(self.attempt.usage),
            Allowance::less,
        )
    }

    /// Whether the model has been away for as long as a run waits for it.
    pub fn has_waited_out_outage(&self, now: Timestamp) -> bool {
        let outage = self.attempt.outage.as_ref();
        outage.is_some_and(|outage| now >= outage.since + OUTAGE_PATIENCE)
    }

    pub fn answer_text(&self) -> Option<&str> {
        self.attempt.answer.as_ref().map(|answer| &*answer.text)
    }

    /// The answer as it would be delivered: with an `output` schema, bare JSON.
    pub fn accepted_answer(&self) -> Option<String> {
        let given = self.attempt.answer.as_ref()?;
        match answer::judge(&given.text, given.stop, self.setup.as_ref()?) {
            Ok(Accepted::Result { text, .. }) => Some(text),
            Ok(Accepted::Skip) | Err(_) => None,
        }
    }

    pub fn time_left(&self) -> Duration {
        self.attempt
            .limits
            .time
            .0
            .saturating_sub(self.attempt.worked)
    }

    pub fn plan_text(&self) -> String {
        let line =
            |item: &PlanItem| format!("- [{}] {}\n", if item.done { 'x' } else { ' ' }, item.task);
        match self.plan.iter().map(line).collect::<String>() {
            lines if lines.is_empty() => lines,
            lines => format!("\nYour plan:\n{lines}"),
        }
    }

    /// The conversation from this index on, as the thread's next run gets it: every call answered,
    /// and no media but the events' files.
    pub fn history_from(&self, start: usize) -> Vec<Message> {
        let own = self.conversation.messages().iter().skip(start).cloned();
        let open = self
            .batch
            .clone()
            .map(|batch| Message::Results(batch.into_results()));
        let mut messages = Vec::from_iter(own.chain(open));
        for message in &mut messages {
            let is_result = matches!(message, Message::Results(_));
            for content in message.contents_mut() {
                let kept = content.media.iter().filter(|_| !is_result);
                content.media = kept.map(|file| file.shared_from(self.id)).collect();
            }
        }
        messages
    }
}
