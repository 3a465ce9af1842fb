//! An event and a thread's history are stored once, and records only refer to them.

use std::collections::BTreeSet;

use nightdesk_core::event::Event;
use nightdesk_core::id::RunId;
use nightdesk_core::run::{Entry, Record};
use nightdesk_core::store::{Json, Op};

/// The ids of the events that have been stored.
#[derive(Default)]
pub struct Copies(BTreeSet<String>);

impl Copies {
    pub fn committed(&mut self, ops: &[Op]) {
        for op in ops {
            if let Op::PutBlob { content, .. } = op
                && let Ok(Event { id, .. }) = serde_json::from_slice(content)
            {
                demand!(
                    "storage",
                    self.0.insert(id.clone()),
                    "event {id} is stored again"
                );
            }
        }
    }
}

/// `stored` is how `record` is kept.
pub fn check_record(run: RunId, stored: &Json, record: &Record) {
    match record {
        Record::Arrived(arrival) | Record::Joined(arrival) => {
            let text = arrival.event.payload["text"].as_str().unwrap_or_default();
            demand!(
                "storage",
                text.len() < 500 || !stored.as_str().contains(text),
                "{run} copies its event's text"
            );
        }
        Record::Began(setup) if !setup.history.is_empty() => {
            let kept = stored.parse().map(|it: Entry| it.record);
            demand!(
                "storage",
                matches!(kept, Ok(Record::Began(it)) if it.history.is_empty()),
                "{run} copies its thread's history"
            );
        }
        _ => {}
    }
}
