//! How a trigger hands its events to the daemon.

use async_trait::async_trait;
use jiff::Timestamp;
use nightdesk_core::chat::{ChatReply, Press, Pressed};
use nightdesk_core::id::RunId;
use nightdesk_core::outbox::RunView;
use nightdesk_core::store::StoreError;
use nightdesk_core::submission::{Dedupe, Ended, Health, Likeness, Receipt, Response, Submission};
use serde_json::Value;

/// One trigger's way into the daemon. When a call that writes returns `Ok`, the write is on disk.
#[async_trait]
pub trait Intake: Send + Sync {
    /// Stores a run, its dedupe key and the cursor together. The cursor moves on every `Ok`.
    async fn submit(&self, submission: Submission) -> Result<Receipt, IntakeError>;

    /// Whether it has been seen, so that submitting it would change nothing.
    async fn is_settled(&self, submission: Submission) -> Result<bool, IntakeError>;

    /// Has these count as seen, and starts no run.
    async fn leave_alone(&self, items: &[Dedupe]) -> Result<(), IntakeError>;

    /// What the event's caller may see of its run, or of that run's continuation.
    async fn result(&self, run: RunId) -> Result<RunResult, IntakeError>;

    /// Records, for `status` to show, that something started no run; the cursor moves with it.
    async fn reject(&self, reason: &str, cursor: Option<Value>) -> Result<(), IntakeError>;

    /// Like [`Self::reject`], for something that may be wanted. The operator is alerted to the
    /// first at once, and to later ones once a day.
    async fn turn_away(&self, reason: &str, cursor: Option<Value>) -> Result<(), IntakeError>;

    /// Offers a person's words as the answer to a waiting approval or question. The cursor moves
    /// on every `Ok`; a response that is not accepted is recorded as a rejection.
    async fn respond(&self, response: Response, cursor: Option<Value>) -> Result<(), IntakeError>;

    /// Offers a reply in a chat. Gives false, and stores nothing, if the message that it answers
    /// is about no request. Otherwise it is dealt with, once, and must start no run.
    async fn reply(&self, reply: ChatReply) -> Result<bool, IntakeError>;

    /// Offers a press on a request's button as a decision.
    async fn press(&self, press: Press) -> Result<Pressed, IntakeError>;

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

pub enum RunResult {
    Pending,
    Ended(Box<RunView>),
    /// It has been pruned or erased.
    Gone,
}

/// Nothing was stored; the same call may succeed later.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum IntakeError {
    #[error("the backlog is full")]
    BacklogFull,
    #[error("the store is failing: {0}")]
    StoreFailing(String),
}

impl From<StoreError> for IntakeError {
    fn from(error: StoreError) -> Self {
        Self::StoreFailing(error.to_string())
    }
}
