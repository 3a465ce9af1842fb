use std::fmt;

use aws_lc_rs::digest::{SHA256, digest};
use nightdesk_host::store::Item;
use serde::{Deserialize, Serialize};

/// What a copy holds. Two are equal only if their items are, in whatever order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Summary {
    pub runs: u64,
    pub unfinished_runs: u64,
    pub records: u64,
    pub messages: u64,
    pub blobs: u64,
    pub deliveries: u64,
    pub documents: u64,
    #[serde(skip)]
    holds: u64,
    #[serde(skip)]
    sum_of_hashes: u128,
}

impl Summary {
    pub fn items(&self) -> u64 {
        let of_runs = self.runs + self.records + self.messages;
        of_runs + self.blobs + self.holds + self.deliveries + self.documents
    }

    /// Returns the item's size as JSON.
    pub(super) fn add(&mut self, item: &Item) -> usize {
        *match item {
            Item::Run(run) => {
                self.unfinished_runs += u64::from(!run.row.status.has_ended());
                &mut self.runs
            }
            Item::Record { .. } => &mut self.records,
            Item::Message { .. } => &mut self.messages,
            Item::Blob { .. } => &mut self.blobs,
            Item::Hold { .. } => &mut self.holds,
            Item::Delivery(_) => &mut self.deliveries,
            Item::Document { .. } => &mut self.documents,
        } += 1;
        let json = serde_json::to_string(item).expect("items have only text as map keys");
        let hash = digest(&SHA256, json.as_bytes());
        let half = hash.as_ref().first_chunk().expect("SHA-256 has 32 bytes");
        self.sum_of_hashes = self.sum_of_hashes.wrapping_add(u128::from_be_bytes(*half));
        json.len()
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "runs: {} ({} unfinished), journal records: {}, unread messages: {}, files: {}, \
             deliveries: {}, documents: {}",
            self.runs,
            self.unfinished_runs,
            self.records,
            self.messages,
            self.blobs,
            self.deliveries,
            self.documents
        )
    }
}
