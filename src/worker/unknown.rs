//! Keeps track, across a task's and a thread's runs, of calls whose outcome is not known.

use jiff::Timestamp;
use nightdesk_core::keys;
use nightdesk_core::run::{CallOutcome, Slot, State, UnknownCall, canonical};
use nightdesk_core::store::{Json, Key, Op, RunRow, StoreError};
use nightdesk_core::tool::{Reach, SideEffect, ToolPolicy};
use nightdesk_host::store::Store;
use serde_json::{Value, json};

use super::gate::Earlier;
use crate::config::Config;

/// What is known of earlier calls that are identical to one that is about to be made.
pub(super) struct Precedent {
    pub earlier: Earlier,
    pub idempotency_key: String,
    /// The call's documents, as they were found. Only a change to the outside has any.
    documents: Vec<(Key, Option<Json>)>,
}

impl Precedent {
    pub async fn of(
        (index, slot): (usize, &Slot),
        policy: ToolPolicy,
        (row, state): (&RunRow, &State),
        config: &Config,
        store: &dyn Store,
    ) -> Result<Self, StoreError> {
        let batch = state.batch.as_ref().map_or(0, |batch| batch.number);
        let mut precedent = Self {
            earlier: Earlier::No,
            idempotency_key: format!("{}-{batch}-{index}", row.id),
            documents: Vec::new(),
        };
        if policy.effect == SideEffect::Read {
            return Ok(precedent);
        }
        let (tool, arguments) = slot.target();
        let is_same = |(other, own): &(String, Value)| {
            other == tool && canonical(own) == canonical(arguments)
        };
        let mut keys = match policy.reach {
            Reach::Outside => document_keys(slot, row, state, config),
            Reach::Workspace => Vec::new(),
        };
        keys.push(keys::restored());
        let mut found = store.get(&keys).await?;
        let restored = found.pop().flatten().map(|at| at.parse::<Timestamp>());
        if let Some(document) = found.iter().flatten().next() {
            precedent.idempotency_key = document.parse::<UnknownCall>()?.idempotency_key;
        }
        precedent.earlier =
            if found.iter().any(Option::is_some) || state.unknown.iter().any(is_same) {
                Earlier::UnknownOutcome
            } else if let Some(at) = restored
                .transpose()?
                .filter(|at| state.arrival.event.time <= *at)
            {
                Earlier::Restored(at)
            } else if state.arrival.is_rerun {
                Earlier::Rerun
            } else {
                Earlier::No
            };
        precedent.documents = keys.into_iter().zip(found).collect();
        Ok(precedent)
    }

    /// For the commit that starts the call. It is refused if another run has started one since.
    pub fn start(&self, expires: Timestamp) -> Vec<Op> {
        let document = UnknownCall {
            idempotency_key: self.idempotency_key.clone(),
        };
        let write = |(key, found): &(Key, Option<Json>)| {
            let unchanged = Op::Expect {
                key: key.clone(),
                value: found.clone(),
            };
            [unchanged, Op::put(key.clone(), &document, Some(expires))]
        };
        self.documents.iter().flat_map(write).collect()
    }

    /// For the commit that records how the call ended. A refusal says nothing of earlier calls.
    pub fn finish(&self, fate: CallOutcome) -> Vec<Op> {
        let is_settled = |found: &Option<Json>| match fate {
            CallOutcome::Worked => true,
            CallOutcome::Failed => found.is_none(),
            CallOutcome::Unknown => false,
        };
        let settled = self.documents.iter().filter(|(_, found)| is_settled(found));
        settled.map(|(key, _)| Op::Delete(key.clone())).collect()
    }
}

/// The same arguments make another call if the event binds them to another person or order.
fn document_keys(slot: &Slot, row: &RunRow, state: &State, config: &Config) -> Vec<Key> {
    let ((tool, arguments), event) = (slot.target(), &state.arrival.event);
    let binding = config.tools.get(tool).map(|tool| tool.binding(event));
    let call = canonical(&json!([tool, arguments, binding]));
    let thread = row.thread.as_ref().or(state.audience.owner.thread.as_ref());
    let in_thread = thread.map(|thread| keys::unknown_call(thread, &call));
    let in_task = keys::unknown_call(state.lineage.root, &call);
    [in_task].into_iter().chain(in_thread).collect()
}
