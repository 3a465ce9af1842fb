//! What a run does to the world. The commit before each says that it has started.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde_json::Value;

use crate::job::{Exit, Folder, JobError, ToolScope};
use crate::model::{ModelError, Reply};
use crate::model_health::Finding;
use crate::run::{Prompt, Setup};
use crate::store::{Key, Op};
use crate::tool::{Output, Resumption, ToolError, ToolPolicy};
use crate::usage::Usage;

#[derive(Clone, Debug)]
pub enum Effect {
    AskModel(ModelCall),
    CallTool(ToolRun),
    /// The agent's `check`, in the sandbox.
    Check {
        command: Vec<String>,
        /// For its standard input.
        answer: String,
        folder: Folder,
        time: Duration,
    },
}

impl Effect {
    pub fn grace(&self) -> Option<Duration> {
        match self {
            Self::CallTool(call) => call.grace,
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct ModelCall {
    pub model: String,
    pub setup: Arc<Setup>,
    pub prompt: Prompt,
    pub max_output: u64,
    /// The bytes of each file in the prompt, by its `blob`.
    pub media: HashMap<String, Bytes>,
    pub time: Duration,
}

#[derive(Clone, Debug)]
pub struct ToolRun {
    pub tool: String,
    pub arguments: Value,
    /// Set if the call has begun, and has stopped to ask a person.
    pub resumption: Option<Resumption>,
    pub idempotency_key: String,
    pub scope: Arc<ToolScope>,
    pub time: Duration,
    /// How long it may delay a shutdown, if that is longer than for work that can be done again.
    pub grace: Option<Duration>,
    pub ticket: CallTicket,
}

/// Comes back with a call's result.
#[derive(Clone, Debug)]
pub struct CallTicket {
    pub(super) call: usize,
    pub policy: ToolPolicy,
    /// The documents that say that its outcome is unknown, and whether each was there before it.
    pub(super) documents: Vec<(Key, bool)>,
    /// What is to be written if it works.
    pub(super) once_worked: Vec<Op>,
}

#[derive(Clone, Debug)]
pub enum EffectResult {
    Model(ModelResult),
    Tool {
        ticket: CallTicket,
        result: Result<Output, ToolError>,
        millis: u64,
    },
    Check {
        result: Result<Exit, JobError>,
        millis: u64,
    },
    /// Tools have used a model.
    Spent(Usage),
}

#[derive(Clone, Debug)]
pub struct ModelResult {
    pub model: String,
    /// `None` if the run's working time ran out.
    pub reply: Option<Result<Reply, ModelError>>,
    pub finding: Finding,
    pub millis: u64,
}
