use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Attachment, Event, Origin};

/// One trigger's door into the daemon. When a call that writes returns `Ok`, the write is on disk.
#[async_trait]
pub trait Intake: Send + Sync {
    /// Stores a run, its dedupe key and the cursor together. The cursor moves on every `Ok`.
    async fn submit(&self, submission: Submission) -> Result<Receipt, IntakeError>;

    /// Records, for `status` to show, that something started no run; the cursor moves with it.
    async fn reject(&self, reason: &str, cursor: Option<Value>) -> Result<(), IntakeError>;

    /// Offers a person's words as the answer to a waiting approval or question. The cursor moves
    /// on every `Ok`; a response that is not accepted is recorded as a rejection.
    async fn respond(&self, response: Response, cursor: Option<Value>) -> Result<(), IntakeError>;

    /// The trigger's place in its source, in a shape of its own choosing.
    async fn cursor(&self) -> Result<Option<Value>, IntakeError>;

    async fn move_cursor(&self, cursor: Value) -> Result<(), IntakeError>;

    /// Whether a run of this trigger has not ended yet.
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

#[derive(Clone, Debug)]
pub struct Submission {
    pub event: Event,
    pub dedupe: Option<Dedupe>,
    pub attachments: Vec<Attachment>,
    pub cursor: Option<Value>,
}

impl From<Event> for Submission {
    fn from(event: Event) -> Self {
        Self {
            event,
            dedupe: None,
            attachments: Vec::new(),
            cursor: None,
        }
    }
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
