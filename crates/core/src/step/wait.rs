//! Why a run waits. A waiting run is a row: it holds no worker, and uses no time or budget.

use std::fmt;

use jiff::Timestamp;

use crate::id::RunId;
use crate::keys;
use crate::model_health::ModelHealth;
use crate::people::Target;
use crate::store::{Key, Op};
use crate::tool::LoginNeeded;

#[derive(Clone, Debug, PartialEq)]
pub enum Wait {
    Start(Timestamp),
    Pause(Target),
    Lock {
        name: String,
        key: Key,
        holder: RunId,
    },
    /// The lock is free, and an older run is about to take it.
    LockLine {
        name: String,
        key: Key,
        first: RunId,
        look_at: Timestamp,
    },
    /// A follow-up waits for the history of the run that set it.
    History {
        key: Key,
        look_at: Timestamp,
    },
    /// A service that the run needs in order to begin is away.
    Service {
        error: String,
        retry_at: Timestamp,
    },
    Login {
        login: LoginNeeded,
        retry_at: Timestamp,
    },
    ModelRetry {
        error: String,
        retry_at: Timestamp,
    },
    CallRetry {
        tool: String,
        error: String,
        retry_at: Timestamp,
    },
    IdenticalCall {
        run: RunId,
        look_at: Timestamp,
    },
    ModelPause {
        model: String,
        error: String,
        look_at: Timestamp,
    },
    ModelSlot {
        model: String,
        look_at: Timestamp,
    },
    BudgetReserved {
        budget: String,
        look_at: Timestamp,
    },
    BudgetSpent {
        budget: String,
        until: Option<Timestamp>,
    },
    Window {
        tool: String,
        opens: Timestamp,
    },
    Approval {
        request: String,
        until: Timestamp,
    },
    Answer {
        request: String,
        until: Timestamp,
    },
    Children(usize),
}

impl Wait {
    /// Without a time, it ends when a person or another run does something.
    pub fn until(&self) -> Option<Timestamp> {
        match self {
            Self::Start(time)
            | Self::LockLine { look_at: time, .. }
            | Self::History { look_at: time, .. }
            | Self::Service { retry_at: time, .. }
            | Self::Login { retry_at: time, .. }
            | Self::ModelRetry { retry_at: time, .. }
            | Self::CallRetry { retry_at: time, .. }
            | Self::IdenticalCall { look_at: time, .. }
            | Self::ModelPause { look_at: time, .. }
            | Self::ModelSlot { look_at: time, .. }
            | Self::BudgetReserved { look_at: time, .. }
            | Self::Window { opens: time, .. }
            | Self::Approval { until: time, .. }
            | Self::Answer { until: time, .. } => Some(*time),
            Self::BudgetSpent { until, .. } => *until,
            Self::Pause(_) | Self::Lock { .. } | Self::Children(_) => None,
        }
    }

    fn signal(&self) -> Option<Key> {
        match self {
            Self::Pause(target) => Some(target.key()),
            Self::Lock { key, .. } | Self::LockLine { key, .. } | Self::History { key, .. } => {
                Some(key.clone())
            }
            Self::ModelPause { model, .. } => Some(keys::model_is_back(model)),
            Self::Service { .. }
            | Self::Login { .. }
            | Self::BudgetSpent { .. }
            | Self::Window { .. } => Some(keys::config_changed()),
            _ => None,
        }
    }

    pub(super) fn park(&self) -> Op {
        Op::Park {
            until: self.until(),
            signal: self.signal(),
            reason: self.to_string(),
        }
    }

    /// A reload and a model's recovery happen in memory, where no commit can check for them. If
    /// one came before the run was parked, the run missed its signal, so that is given again.
    pub fn missed_signal(&self, has_reloaded: bool, models: &ModelHealth) -> Vec<Op> {
        let has_come = |signal: &Key| match self {
            Self::ModelPause { model, .. } => models.paused(model).is_none(),
            _ => has_reloaded && *signal == keys::config_changed(),
        };
        Vec::from_iter(self.signal().filter(has_come).map(Op::Signal))
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Start(time) => write!(f, "it starts at {time:.0}"),
            Self::Pause(target) => write!(f, "{target} is paused"),
            Self::Lock { name, holder, .. } => write!(f, "run {holder} has the lock `{name}`"),
            Self::LockLine { name, first, .. } => {
                write!(f, "run {first} is next at the lock `{name}`")
            }
            Self::History { .. } => write!(f, "it waits for the run that set it to end"),
            Self::Service { error, .. } => write!(f, "{error}"),
            Self::Login { login, .. } => write!(f, "{login}"),
            Self::ModelRetry { error, .. } => write!(f, "the model is unavailable: {error}"),
            Self::CallRetry {
                tool,
                error,
                retry_at,
            } => write!(
                f,
                "`{tool}` is tried again at {retry_at:.0}, after: {error}"
            ),
            Self::IdenticalCall { run, .. } => write!(f, "run {run} is making an identical call"),
            Self::ModelPause { error, .. } => write!(f, "the model is paused: {error}"),
            Self::ModelSlot { model, .. } => {
                write!(f, "the model `{model}` is at its `concurrency`")
            }
            Self::BudgetReserved { budget, .. } => write!(f, "other runs have reserved {budget}"),
            Self::BudgetSpent { budget, .. } => write!(f, "{budget} is spent"),
            Self::Window { tool, opens } => write!(f, "the window of `{tool}` opens at {opens:.0}"),
            Self::Approval { request, .. } => write!(f, "it waits for approval {request}"),
            Self::Answer { request, .. } => {
                write!(f, "it waits for an answer to question {request}")
            }
            Self::Children(1) => write!(f, "it waits for a sub-agent"),
            Self::Children(count) => write!(f, "it waits for {count} sub-agents"),
        }
    }
}
