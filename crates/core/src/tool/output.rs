//! What a tool gives back.

use std::time::Duration;

use super::{InputNeeded, LoginNeeded};
use crate::event::Attachment;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Output {
    pub text: String,
    pub extent: Extent,
    /// It may hold a stranger's text, so the run is untrusted from here on.
    pub untrusted: bool,
    /// It holds something of the sender's from outside this thread.
    pub is_private: bool,
    /// Images and PDFs, for models that take them.
    pub media: Vec<Attachment>,
    /// A unified diff of what the call changed in the workspace.
    pub diff: Option<String>,
    /// Set on a failure that may pass, such as a 503: the least time to wait before another try.
    pub retry_after: Option<Duration>,
}

/// Whether a result is all that was asked for. A model is told what is missing, and a workflow's
/// step fails.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Extent {
    #[default]
    Whole,
    /// With a clause that says what is missing, such as "only the first 8 MiB were read".
    Partial(String),
}

impl Output {
    pub fn trusted(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            ..Self::default()
        }
    }

    /// Marks a failure as one that may pass.
    #[must_use]
    pub fn passing(self) -> Self {
        Self {
            retry_after: self.retry_after.or(Some(Duration::ZERO)),
            ..self
        }
    }

    pub fn untrusted(text: impl Into<String>) -> Self {
        Self {
            untrusted: true,
            ..Self::trusted(text)
        }
    }
}

/// The model reads an `Output`, so each says what to do next.
#[derive(Clone, Debug, PartialEq)]
pub enum ToolError {
    /// It is known to have changed nothing.
    Failed(Output),
    /// It may or may not have taken effect.
    Unknown(Output),
    /// Nothing was done, for want of descriptors or the like. The run waits, and makes the call later.
    Shortage(String),
    /// Nothing was done, as a slot is taken or a rate limit lasts. The run waits in the same way.
    Busy { why: String, at_least: Duration },
    /// Nothing was done. The run waits, and makes the call after the login.
    Login(LoginNeeded),
    /// The run waits, and resumes the call with a person's answer.
    Input(InputNeeded),
}

impl ToolError {
    /// A failure told in our own words.
    pub fn failed(text: impl Into<String>) -> Self {
        Self::Failed(Output::trusted(text))
    }

    /// No answer came, as after a time-out. It is told in our own words.
    pub fn unknown(why: impl Into<String>) -> Self {
        Self::Unknown(Output::trusted(why).passing())
    }
}

/// Who gets a call's result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reader {
    /// It is shown so many bytes at once, and can ask for more.
    Model { bytes: usize },
    /// Its templates need all of it at once.
    Workflow,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Briefing {
    /// Added to the agent's instructions. The same for every run, so that caches hit.
    pub instructions: String,
    /// Added after this run's task.
    pub notes: String,
    /// The notes or the workspace now hold what a stranger may have written.
    pub untrusted: bool,
    /// The notes hold something of the sender's from outside this thread.
    pub is_private: bool,
}
