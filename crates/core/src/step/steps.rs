//! One decision about a run: records, other writes, and what follows them.

use super::{Effect, Wait};
use crate::job::Job;
use crate::run::Record;
use crate::store::Op;

/// It takes effect whole or not at all.
#[derive(Debug, Default)]
pub struct Step {
    pub records: Vec<Record>,
    pub ops: Vec<Op>,
    pub then: Then,
    pub(super) mark: Option<Mark>,
}

#[derive(Debug, Default)]
pub enum Then {
    /// Decide again. The step may wait for a later commit, unless the store could refuse it.
    #[default]
    Continue,
    /// Decide again, once the step is safe.
    Save,
    Do(Vec<Effect>),
    Park(Wait),
    /// Back into the queue, for a later worker.
    Release,
    /// With jobs that tidy up afterwards, and may fail.
    End(Vec<Job>),
}

/// What a step changes that lasts only while this worker holds the run.
#[derive(Debug)]
pub(super) enum Mark {
    InboxRead,
    TriggerRenamed(String),
    Isolated,
    Admitted,
    TextsSaved(usize),
}

impl Step {
    /// Commits what has gathered, and adds nothing.
    pub fn save() -> Self {
        Self::default().then(Then::Save)
    }

    pub fn release() -> Self {
        Self::default().then(Then::Release)
    }

    pub(super) fn of(record: Record) -> Self {
        Self::default().record(record)
    }

    pub(super) fn park(wait: Wait) -> Self {
        Self::default().then(Then::Park(wait))
    }

    pub(super) fn record(mut self, record: Record) -> Self {
        self.records.push(record);
        self
    }

    pub(super) fn write(mut self, ops: impl IntoIterator<Item = Op>) -> Self {
        self.ops.extend(ops);
        self
    }

    pub(super) fn then(self, then: Then) -> Self {
        Self { then, ..self }
    }

    pub(super) fn mark(self, mark: Mark) -> Self {
        Self {
            mark: Some(mark),
            ..self
        }
    }

    /// This step's records and writes, and then all of the later one.
    pub(super) fn and(mut self, later: Self) -> Self {
        self.records.extend(later.records);
        self.ops.extend(later.ops);
        Self {
            then: later.then,
            mark: later.mark.or(self.mark),
            ..self
        }
    }

    pub(super) fn can_wait(&self) -> bool {
        let can_be_refused =
            |op: &Op| matches!(op, Op::Expect { .. } | Op::Count { limit: Some(_), .. });
        matches!(self.then, Then::Continue) && !self.ops.iter().any(can_be_refused)
    }
}
