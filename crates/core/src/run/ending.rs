//! How a run ended, and why.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Owner;
use crate::event::Outcome;
use crate::id::RunId;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub outcome: Outcome,
    #[serde(default)]
    pub cause: Cause,
    /// The cause in words, with its details.
    pub reason: String,
    /// What it went past: failed steps and expired requests, its children's too.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub errors: Vec<String>,
    pub text: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<Value>,
    pub untrusted: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub continued_in: Option<RunId>,
    /// Of the workspace against its snapshot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub diff: Option<String>,
    /// Whose the run was, so that a search need read only a journal's last record.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<Owner>,
    /// What models are shown in place of the run's title, if the `before_run` hook changed or stopped its task.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub screened_title: Option<String>,
    /// It was a dry run or a trial.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_test: bool,
    /// It, or a run below it, ended before a child had said what it spent.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_unreported_spend: bool,
}

/// A trigger's failures with the same cause share one alert.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Answered,
    /// A workflow went past the failure of the last step that it ran, so it has no result.
    WithoutResult,
    NothingToDo,
    /// A precheck, a hook, a permission or a rate limit kept the event from the model.
    Declined,
    /// A person replied to the sender before the run began.
    AnsweredByPerson,
    Cancelled,
    /// The agent said that it cannot be done.
    GaveUp,
    StepLimit,
    TimeLimit,
    TokenLimit,
    DollarLimit,
    DailyBudget,
    BadAnswer,
    Repeats,
    /// The agent's `check` or its reviewer did not pass.
    Check,
    /// A workflow's step of this name failed.
    Step(String),
    ModelRefused,
    ModelRejected,
    ModelUnavailable,
    TooLong,
    Template,
    Precheck,
    Hook,
    /// Its tools could not be made ready.
    Tools,
    Workspace,
    Delivery,
    /// Something that it needs has left the config.
    Config,
    LockCircle,
    /// It crashed the daemon or its worker, or its journal cannot be read.
    Crash,
    #[default]
    Other,
}

impl Ending {
    pub fn new(cause: Cause, reason: impl Into<String>) -> Self {
        Self {
            outcome: match cause {
                Cause::Answered | Cause::WithoutResult => Outcome::Done,
                Cause::NothingToDo | Cause::Declined | Cause::AnsweredByPerson => Outcome::Skipped,
                Cause::Cancelled => Outcome::Cancelled,
                _ => Outcome::Failed,
            },
            cause,
            reason: reason.into(),
            errors: Vec::new(),
            text: String::new(),
            output: None,
            untrusted: false,
            continued_in: None,
            diff: None,
            owner: None,
            screened_title: None,
            was_test: false,
            has_unreported_spend: false,
        }
    }

    #[must_use]
    pub fn with_text(mut self, text: impl Into<String>) -> Self {
        self.text = text.into();
        self
    }
}
