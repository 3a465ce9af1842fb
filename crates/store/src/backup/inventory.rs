//! Whether the items of a store or a backup fit together.

use std::collections::HashMap;
use std::ops::Range;

use nightdesk_core::id::RunId;
use nightdesk_host::store::{Item, SavedRun};

/// No store counts this far, and one that began here could overflow.
const MAX_COUNT: u64 = 1 << 62;

/// Takes items in the order of an export, which gives a run's records and messages before the run.
#[derive(Default)]
pub struct Inventory {
    records: HashMap<RunId, Range<u32>>,
    messages: HashMap<RunId, Range<u32>>,
}

impl Inventory {
    /// An error says what is wrong with the item.
    pub fn add(&mut self, item: &Item) -> Result<(), String> {
        match item {
            Item::Record { run, index, .. } => extend(&mut self.records, *run, *index)
                .ok_or_else(|| format!("record {index} of run {run} is out of order")),
            Item::Message { run, index, .. } => extend(&mut self.messages, *run, *index)
                .ok_or_else(|| format!("message {index} of run {run} is out of order")),
            Item::Run(run) => self.check(run),
            _ => Ok(()),
        }
    }

    fn check(&mut self, run: &SavedRun) -> Result<(), String> {
        let id = run.row.id;
        let (records, messages) = (self.records.remove(&id), self.messages.remove(&id));
        let counts = [run.ready, run.claims, run.place.unwrap_or(0)];
        let small_counts = [run.row.crashes, run.inbox.end];
        let fault = if records.unwrap_or(0..0) != (0..run.row.records) {
            "lacks records of its journal, or has too many"
        } else if messages.unwrap_or(run.inbox.start..run.inbox.start) != run.inbox {
            "lacks unread messages, or has too many"
        } else if counts.iter().any(|count| *count > MAX_COUNT)
            || small_counts.iter().any(|count| *count > u32::MAX / 2)
        {
            "has a count that cannot be right"
        } else {
            return Ok(());
        };
        Err(format!("run {id} {fault}"))
    }

    /// What is wrong, now that there are no more items.
    pub fn finish(self) -> Result<(), String> {
        match self.records.keys().chain(self.messages.keys()).min() {
            Some(run) => Err(format!("run {run} is missing, but a part of it is there")),
            None => Ok(()),
        }
    }
}

/// `None` unless the index follows those that the run has.
fn extend(found: &mut HashMap<RunId, Range<u32>>, run: RunId, index: u32) -> Option<()> {
    let range = found.entry(run).or_insert(index..index);
    let follows = range.end == index;
    range.end = index.checked_add(1)?;
    follows.then_some(())
}
