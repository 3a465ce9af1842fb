use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Attachment, Event, MailOrigin, Origin};

/// One trigger's door into the daemon. When a call that writes returns `Ok`, the write is on disk.
#[async_trait]
pub trait Intake: Send + Sync {
    /// Stores a run, its dedupe key and the cursor together. The cursor moves on every `Ok`.
    async fn submit(&self, submission: Submission) -> Result<Receipt, IntakeError>;

    /// Records, for `status` to show, that something started no run; the cursor moves with it.
    async fn reject(&self, reason: &str, cursor: Option<Value>) -> Result<(), IntakeError>;

    /// Like [`Self::reject`], for something that may be wanted. The operator is alerted to the
    /// first at once, and to later ones once a day.
    async fn turn_away(&self, reason: &str, cursor: Option<Value>) -> Result<(), IntakeError>;

    /// Offers a person's words as the answer to a waiting approval or question. The cursor moves
    /// on every `Ok`; a response that is not accepted is recorded as a rejection.
    async fn respond(&self, response: Response, cursor: Option<Value>) -> Result<(), IntakeError>;

    /// The trigger's place in its source, in a shape of its own choosing. A trigger that has none
    /// may have been renamed: it takes over from one that has left the config, if the `likeness` of
    /// that one's cursor allows.
    async fn cursor(
        &self,
        likeness: &(dyn for<'a> Fn(&'a Value) -> Likeness + Sync),
    ) -> Result<Option<Value>, IntakeError>;

    async fn move_cursor(&self, cursor: Value) -> Result<(), IntakeError>;

    /// When the store was filled from a backup, if it ever was.
    async fn restored(&self) -> Result<Option<Timestamp>, IntakeError>;

    /// Whether a run of this trigger has not ended yet. A schedule's follow-up counts once it is due.
    async fn is_busy(&self) -> Result<bool, IntakeError>;

    /// Runs that have ended and are not yet acknowledged, for a trigger that files by outcome.
    async fn ended(&self) -> Result<Vec<Ended>, IntakeError>;

    async fn acknowledge(&self, ended: &Ended) -> Result<(), IntakeError>;

    /// Cheap enough to call at every contact. The daemon alerts once when a failure lasts, and
    /// once more on recovery.
    async fn report(&self, health: Health);

    /// Tells the operator something now.
    async fn alert(&self, text: &str) -> Result<(), IntakeError>;
}

/// Whether another trigger's cursor is from this trigger's source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Likeness {
    Other,
    /// It is, unless the two triggers have different agents.
    Possible,
    Same,
}

#[derive(Clone, Debug)]
pub struct Submission {
    pub event: Event,
    pub dedupe: Option<Dedupe>,
    pub twin: Option<Twin>,
    pub quote: Option<Quote>,
    pub attachments: Vec<Attachment>,
    pub cursor: Option<Value>,
}

impl From<Event> for Submission {
    fn from(event: Event) -> Self {
        Self {
            event,
            dedupe: None,
            twin: None,
            quote: None,
            attachments: Vec::new(),
            cursor: None,
        }
    }
}

/// The earlier mail that the payload's `text` quotes.
#[derive(Clone, Debug, PartialEq)]
pub struct Quote {
    pub quoted: String,
    /// What `text` becomes if the thread has seen the quote.
    pub rest: String,
}

/// The dedupe keys of two events by which a sender reports one thing. Only the first starts a run.
#[derive(Clone, Debug, PartialEq)]
pub struct Twin {
    pub own: String,
    pub other: String,
}

/// Within `lasts`, a second submission with the same key starts nothing.
#[derive(Clone, Debug, PartialEq)]
pub struct Dedupe {
    pub key: String,
    pub lasts: Duration,
}

impl Dedupe {
    /// For an id that its sender never uses again.
    pub fn by_id(key: impl Into<String>) -> Self {
        Self {
            key: key.into(),
            lasts: Duration::from_hours(30 * 24),
        }
    }
}

/// What became of a submission.
#[derive(Clone, Debug, PartialEq)]
pub enum Receipt {
    Stored { run: String },
    SeenBefore { run: String },
    Unwanted { reason: String },
}

/// Nothing was stored; the same call may succeed later.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum IntakeError {
    #[error("the backlog is full")]
    BacklogFull,
    #[error("the store is failing: {0}")]
    StoreFailing(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Response {
    /// The id of the approval or question.
    pub request: String,
    /// Authenticated, and written like [`Event::sender`].
    pub sender: String,
    pub text: String,
    /// Where to say how to decide, if the words do not.
    pub origin: MailOrigin,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ended {
    pub run: String,
    pub origin: Origin,
    pub outcome: Outcome,
}

/// How a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    Done,
    Skipped,
    Failed,
    Cancelled,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Health {
    /// The source answered just now.
    Good,
    /// It may mend itself, as a lost connection does.
    Failing(String),
    /// It needs a person, as a refused password does; the alert goes out at once.
    Broken(String),
}
