//! What a journal holds. These types are a stored format: add to them, and never change them.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Allowance, Arrival, Audience, Compaction, Ending, EventRef, Example, Item, Limits, Log, Window,
    WorkflowStep,
};
use crate::id::RunId;
use crate::model::{Content, Media, Message, Stop, ToolCall, ToolSpec, Turn};
use crate::tool::own::PlanItem;
use crate::tool::{LoginNeeded, SideEffect};
use crate::usage::Usage;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub at: Timestamp,
    #[serde(flatten)]
    pub record: Record,
}

/// A `call` is an index into the calls of the latest `Replied` or `Stepped`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Record {
    Arrived(Box<Arrival>),
    /// A further event came. It is screened as a first one is, and then `Noted` or `LeftOut`.
    Joined(Box<Arrival>),
    Locked {
        name: String,
        /// The runs above it that hold the same lock. It takes turns with their other sub-agents.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        under: Vec<RunId>,
    },
    /// The workspace was copied, for a rollback.
    Snapshotted {
        /// The earlier run of its chain of continuations that made the copy.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        by: Option<RunId>,
    },
    Began(Box<Setup>),
    Noted(Note),
    /// Written before a model call, with what the call may cost.
    Asking {
        model: String,
        purpose: Purpose,
        reserved: Usage,
        /// Why the agent's own model is not asked.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        fallback: Option<String>,
    },
    Replied {
        turn: Turn,
        stop: Stop,
        usage: Usage,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        read_web: bool,
        millis: u64,
    },
    ModelFailed {
        #[serde(rename = "setback")]
        failure: ModelFailure,
        error: String,
        usage: Usage,
        retry_at: Option<Timestamp>,
        millis: u64,
    },
    Compacted(Compaction),
    /// A workflow went on to a step.
    Stepped {
        step: usize,
        name: String,
        calls: Vec<ToolCall>,
        /// One for each call, or none.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        items: Vec<Item>,
    },
    /// A workflow that is retried has taken today's steps.
    Replanned {
        steps: Vec<WorkflowStep>,
        tools: Vec<ToolSpec>,
    },
    /// The call goes on with these arguments: unquoted, and as the `before_tool` hook let them pass.
    Vetted {
        call: usize,
        arguments: Value,
    },
    CallStarted {
        call: usize,
        tool: String,
        effect: SideEffect,
    },
    /// A call could not begin, or a workflow's failed in a way that may pass.
    CallDeferred {
        call: usize,
        error: String,
        retry_at: Timestamp,
        millis: u64,
        /// It could not begin, so it has used up none of its retries.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_wait: bool,
    },
    /// A call was turned away for want of a login.
    CallAwaitsLogin {
        call: usize,
        login: LoginNeeded,
        retry_at: Timestamp,
        millis: u64,
    },
    /// A tool has stopped in the middle of a call. Its question is the next record.
    CallAwaitsInput {
        call: usize,
        progress: Value,
        millis: u64,
    },
    CallFinished(Finished),
    Requested(Pending),
    Reminded,
    Answered(Answer),
    PersonReplied(PersonReply),
    Delegated {
        child: RunId,
        agent: String,
        #[serde(rename = "errand")]
        purpose: ChildPurpose,
        allowance: Allowance,
    },
    ChildRests(Rest),
    Returned(Report),
    Planned {
        plan: Vec<PlanItem>,
    },
    Attached(Media),
    FollowUpSet {
        run: RunId,
        due: Timestamp,
    },
    /// The agent's `check` command had its turn.
    Checked {
        failure: Option<String>,
        millis: u64,
        /// A dry run went on without running it.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_left_out: bool,
    },
    /// Tools have used a model, as a search does for embeddings.
    Spent {
        usage: Usage,
    },
    LeftOut(Omission),
    /// It runs alone, having been in flight through this many crashes.
    Isolated {
        crashes: u32,
    },
    /// How it will end is settled.
    Decided(Ending),
    Ended(Ending),
    Retried {
        limits: Limits,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        by: Option<String>,
        /// Without it, a workflow goes on under the steps that it began with.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        resume: Option<Resume>,
    },
}

/// By default a workflow goes on with what has failed, under today's steps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resume {
    #[default]
    Failed,
    /// From this earlier step.
    From(String),
    /// Past the failed step or items.
    Skip,
    /// Past the one failed step or item, which gave this.
    Result(String),
}

/// What a run keeps from the config that it began under.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    pub instructions: String,
    pub tools: Vec<ToolSpec>,
    /// The thread's earlier messages.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub history: Vec<Message>,
    /// Where `history` is stored.
    #[serde(skip)]
    pub history_at: Vec<Log>,
    pub opening: Content,
    /// The task with which `opening` starts, if that is not the arrival's. A long one is cut.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub screened_task: Option<String>,
    /// The nearest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub examples: Vec<Example>,
    pub untrusted: bool,
    pub limits: Limits,
    pub window: Window,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub check: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reviewer: Option<String>,
    /// If there are any, the run is a workflow.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub steps: Vec<WorkflowStep>,
    /// The arrival's, with what the thread's history adds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub audience: Option<Audience>,
    /// A workflow's model call. It has no tool with which to read on, so its task is never cut.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_single_call: bool,
    /// It has no `finish`, and says within its answer that there is nothing to do.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub skips_by_answer: bool,
    /// Its instructions name its limits, and promise a warning before one is reached.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub knows_limits: bool,
}

/// Something that the config names, and that this run did not do or send.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Omission {
    pub part: Part,
    /// Of the step or the channel.
    pub name: String,
    pub why: String,
    /// What would have been sent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum Part {
    #[strum(to_string = "the step")]
    Step,
    #[strum(to_string = "the delivery to")]
    Delivery,
    /// Of a delivery that went out without it.
    #[strum(to_string = "a part of the delivery to")]
    Field,
    /// One that joined the run, and got a run of its own that says why it went no further.
    #[strum(to_string = "the event")]
    Event,
}

impl Omission {
    pub fn new(part: Part, name: &str, why: impl Into<String>) -> Self {
        Self {
            part,
            name: name.to_owned(),
            why: why.into(),
            text: None,
        }
    }

    /// A delivery that was not sent, with what it would have said.
    pub fn unsent(channel: &str, why: &str, text: &str) -> Self {
        Self {
            text: Some(text.to_owned()),
            ..Self::new(Part::Delivery, channel, why)
        }
    }
}

/// Words for the model, between two turns.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    pub voice: Voice,
    pub text: String,
    pub untrusted: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<Media>,
    /// The pictures and PDFs among them, as the model is shown them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub shown: Vec<Media>,
}

impl Note {
    pub fn new(voice: Voice, text: impl Into<String>) -> Self {
        Self {
            voice,
            text: text.into(),
            untrusted: false,
            files: Vec::new(),
            shown: Vec::new(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Voice {
    Operator(String),
    /// A further event in the thread.
    Event,
    /// The run that this one continues.
    Predecessor,
    /// What an earlier run of the task was told by operators and further events, and the calls that it made.
    Inherited,
    Harness(Nudge),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Nudge {
    Repeats,
    TooManyCalls,
    /// The answer was blank, cut off or of the wrong shape.
    BadAnswer,
    NearLimit,
    LastWords,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    Turn,
    /// The turn without tools after the step limit.
    LastWords,
    /// To replace the messages before this index.
    Summary(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ModelFailure {
    Outage,
    /// The daemon stopped, or the run was cancelled, before the reply came.
    Lost,
    TooLong,
    Rejected,
    OutOfTime,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Finished {
    pub call: usize,
    pub tool: String,
    #[serde(rename = "fate")]
    pub outcome: CallOutcome,
    pub content: Content,
    pub untrusted: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
    pub millis: u64,
    /// `content` is the start and the end of the result, and names the file that has all of it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_cut: bool,
    /// The mask stands in it where a secret was.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_masked: bool,
    /// It holds something of the sender's from outside this thread.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_private: bool,
}

impl Finished {
    /// In the harness's own words.
    pub fn new(call: usize, tool: &str, outcome: CallOutcome, text: impl Into<String>) -> Self {
        Self {
            call,
            tool: tool.to_owned(),
            outcome,
            content: Content::text(text),
            untrusted: false,
            diff: None,
            millis: 0,
            is_cut: false,
            is_masked: false,
            is_private: false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CallOutcome {
    Worked,
    Failed,
    /// It may or may not have taken effect.
    Unknown,
}

/// Something put to a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Pending {
    pub id: String,
    pub subject: Subject,
    pub why: String,
    pub expires: Timestamp,
    /// The call may have been made already, so the person may give its result instead.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_in_doubt: bool,
    /// The call's bound values as the person is shown them, in canonical form.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub bound: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subject {
    Call(usize),
    /// Whether to repeat a call whose outcome is unknown.
    Repeat(usize),
    Question(usize),
    /// A question that the tool asks, in the middle of this call.
    Input(usize),
    /// The result, as it would be sent there.
    Draft {
        /// The index in `deliver` at the time, which a reload may change.
        entry: usize,
        to: Destination,
        text: String,
    },
}

impl Subject {
    pub fn call(&self) -> Option<usize> {
        match self {
            Self::Call(call) | Self::Repeat(call) | Self::Question(call) | Self::Input(call) => {
                Some(*call)
            }
            Self::Draft { .. } => None,
        }
    }

    pub fn is_question(&self) -> bool {
        matches!(self, Self::Question(_) | Self::Input(_))
    }
}

/// Where a draft goes, in terms that outlast a reload.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Destination {
    pub channel: String,
    /// How many entries of `deliver` before it hold drafts for the same channel.
    pub nth: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answer {
    pub request: String,
    pub decision: Decision,
    /// A question's answer, a note for the model, or a draft's new text.
    pub text: Option<String>,
    /// An approved call is made with these, in place of the model's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub arguments: Option<Value>,
    pub by: String,
    pub untrusted: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<Media>,
    /// Set if an event was taken as the answer.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub event: Option<EventRef>,
}

/// What a person has sent to the run's sender, in the agent's place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PersonReply {
    pub by: String,
    pub text: String,
    /// Several runs may be told, and one of them adds it to the thread's history.
    pub goes_into_history: bool,
}

impl PersonReply {
    /// For the model.
    pub fn account(&self) -> String {
        format!(
            "A person has sent this reply to the sender, in your place. Do not answer again what it answers.\n{}",
            self.text
        )
    }

    pub fn message(&self) -> Message {
        Message::user(self.account())
    }
}

impl Answer {
    /// The `by` of an answer that no person gave.
    pub const DAEMON: &str = "nightdesk";

    pub fn new(request: String, decision: Decision, text: Option<String>, by: &str) -> Self {
        Self {
            request,
            decision,
            text,
            arguments: None,
            by: by.to_owned(),
            event: None,
            untrusted: false,
            files: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Approved,
    Denied,
    Answered,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChildPurpose {
    /// Its answer is this call's result.
    Call(usize),
    /// It may veto this call.
    Veto(usize),
    /// It judges the run's answer.
    Review,
}

/// A child waits for a person and will use no model again, so another can have its place and its share.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rest {
    pub child: RunId,
    pub used: Usage,
}

/// How a child ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub child: RunId,
    pub ending: Ending,
    pub usage: Usage,
    /// It was shown something of the sender's from outside the thread.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_private: bool,
}
