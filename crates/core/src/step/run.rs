//! A run while a worker holds it. Steps gather here and are committed together, always before
//! anything acts on the world.

use jiff::Timestamp;

use super::steps::{Mark, Step, Then};
use crate::facts::Need;
use crate::journal;
use crate::run::{Entry, Record, State};
use crate::store::{Claim, Commit, Lease, Op, RunRow, StoreError};

pub struct Run {
    pub row: RunRow,
    pub state: State,
    /// Its inbox may hold something.
    pub has_posts: bool,
    /// The daemon is stopping, so the run starts nothing new.
    pub must_stop: bool,
    pub(super) admission: Admission,
    /// How many of the conversation's cut texts are in their files.
    pub(super) saved_texts: usize,
    lease: Lease,
    unsaved: Vec<Op>,
    /// A model call or a tool call has finished since the last commit.
    has_progressed: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Admission {
    Pending,
    /// It runs alone, and its workspace is not ready yet.
    Isolated,
    Admitted,
}

/// A step in its stored form. It changes nothing until it is [accepted](Run::accept).
pub struct Prepared {
    entries: Vec<Entry>,
    ops: Vec<Op>,
    then: Then,
    mark: Option<Mark>,
    can_wait: bool,
}

impl Prepared {
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn ops(&self) -> &[Op] {
        &self.ops
    }

    pub fn can_wait(&self) -> bool {
        self.can_wait
    }
}

impl Run {
    pub fn new(claim: Claim, state: State) -> Self {
        Self {
            row: claim.row,
            state,
            has_posts: claim.has_posts,
            must_stop: false,
            admission: Admission::Pending,
            saved_texts: 0,
            lease: claim.lease,
            unsaved: Vec::new(),
            has_progressed: false,
        }
    }

    pub fn prepare(&self, step: Step, at: Timestamp) -> Prepared {
        let (can_wait, holds) = (step.can_wait(), journal::holds(self.row.id, &step.records));
        let mut entries =
            Vec::from_iter(step.records.into_iter().map(|record| Entry { at, record }));
        let appends = entries
            .iter_mut()
            .map(|entry| Op::Append(journal::encode(entry, Some(&self.state))));
        let last = match &step.then {
            Then::Park(wait) => Some(wait.park()),
            Then::Release => Some(Op::Release),
            _ => None,
        };
        let ops = appends.chain(holds).chain(step.ops).chain(last).collect();
        Prepared {
            entries,
            ops,
            then: step.then,
            mark: step.mark,
            can_wait,
        }
    }

    /// All that has gathered, with this step at its end. `None` if there is nothing to write.
    pub fn commit(&self, prepared: &Prepared) -> Option<Commit> {
        let progress = self
            .has_progressed
            .then_some(Op::Progress(self.state.usage));
        let ops = Vec::from_iter(
            self.unsaved
                .iter()
                .cloned()
                .chain(progress)
                .chain(prepared.ops.iter().cloned()),
        );
        (!ops.is_empty()).then(|| Commit::under(self.lease, ops))
    }

    /// The length of the journal once the step is in it.
    pub fn length_after(&self, prepared: &Prepared) -> u32 {
        self.state.records + prepared.entries.len() as u32
    }

    /// Call it once the step's commit is made or, if the step can wait, in place of that.
    pub fn accept(&mut self, prepared: Prepared) -> Then {
        if prepared.can_wait {
            self.unsaved.extend(prepared.ops);
        } else {
            (self.unsaved, self.has_progressed) = (Vec::new(), false);
        }
        for entry in prepared.entries {
            self.has_progressed |= matches!(
                entry.record,
                Record::Replied { .. } | Record::CallFinished(_) | Record::Returned(_)
            );
            self.state.apply(entry);
        }
        match prepared.mark {
            None => {}
            Some(Mark::InboxRead) => self.has_posts = false,
            Some(Mark::TriggerRenamed(name)) => self.row.trigger = name,
            Some(Mark::Isolated) => self.admission = Admission::Isolated,
            Some(Mark::Admitted) => self.admission = Admission::Admitted,
            Some(Mark::TextsSaved(count)) => self.saved_texts = count,
        }
        prepared.then
    }

    pub fn refused(&mut self, error: &StoreError) {
        self.has_posts |= *error == StoreError::InboxNotEmpty;
    }

    /// Whether what has gathered must be committed before the engine meets this need.
    pub fn must_save_before(&self, need: &Need) -> bool {
        match need {
            Need::Load(queries) => queries
                .iter()
                .any(|query| self.unsaved.iter().any(|op| query.is_changed_by(op))),
            Need::Do(job) => job.is_slow() && !self.unsaved.is_empty(),
            Need::Repair(_) => false,
        }
    }

    /// It ran alone, and has since finished a step and saved it, so others may run again.
    pub fn is_cleared(&self) -> bool {
        self.admission == Admission::Admitted
            && self.state.attempt.isolated_at.is_none()
            && self.unsaved.is_empty()
    }
}
