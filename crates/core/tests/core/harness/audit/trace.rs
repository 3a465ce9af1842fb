//! All that is known of one run, even after it is pruned.

use std::collections::BTreeSet;

use nightdesk_core::run::{Arrival, Ending, Entry, Record, State};
use nightdesk_core::store::RunRow;

use crate::harness::text::Mark;

pub struct Trace {
    pub row: RunRow,
    pub journal: Vec<Entry>,
    /// What its model has read.
    pub seen: BTreeSet<Mark>,
    /// Its state and its prompt at its latest model call.
    pub asked: Option<(State, String)>,
    pub has_alerted: bool,
    /// The most tokens that its own model calls can have cost.
    pub at_most: u64,
    /// A run above it has ended, so a cancel is on its way.
    pub is_orphan: bool,
}

impl Trace {
    pub fn new(row: RunRow) -> Self {
        Self {
            row,
            journal: Vec::new(),
            seen: BTreeSet::new(),
            asked: None,
            has_alerted: false,
            at_most: 0,
            is_orphan: false,
        }
    }

    pub fn arrival(&self) -> &Arrival {
        match &self.journal[0].record {
            Record::Arrived(arrival) => arrival,
            other => panic!("a journal starts with {other:?}"),
        }
    }

    pub fn event(&self) -> usize {
        self.arrival().event.id.parse().unwrap()
    }

    pub fn records(&self) -> impl Iterator<Item = &Record> {
        self.journal.iter().map(|entry| &entry.record)
    }

    pub fn endings(&self) -> impl Iterator<Item = &Ending> {
        self.records().filter_map(|record| match record {
            Record::Ended(ending) => Some(ending),
            _ => None,
        })
    }
}
