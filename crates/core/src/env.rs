//! What every decision is given, and what one outside a run gives back.

use jiff::Timestamp;

use crate::id::{Ids, RunId};
use crate::secrets::Secrets;
use crate::store::Op;

#[derive(Clone, Copy)]
pub struct Env<'a> {
    /// It stands still while one decision is made, however many facts that takes.
    pub now: Timestamp,
    pub ids: &'a Ids,
    pub secrets: &'a Secrets,
}

impl Env<'_> {
    pub fn new_id(&self) -> RunId {
        self.ids.next(self.now)
    }

    pub fn mask(&self, text: &str) -> String {
        self.secrets.mask(text).into_owned()
    }
}

/// Writes to commit, and what the caller is told once they are safe.
#[derive(Debug, Default)]
pub struct Change<T = ()> {
    pub ops: Vec<Op>,
    pub value: T,
}

impl<T> Change<T> {
    pub fn new(ops: impl IntoIterator<Item = Op>, value: T) -> Self {
        Self {
            ops: ops.into_iter().collect(),
            value,
        }
    }

    pub fn none(value: T) -> Self {
        Self::new([], value)
    }
}

impl From<Vec<Op>> for Change {
    fn from(ops: Vec<Op>) -> Self {
        Self { ops, value: () }
    }
}
