//! Keeps track of the changes that a loop has made, in its own steps or in the runs below them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::context::Context;
use crate::facts::Decided;
use crate::keys;
use crate::run::{Slot, canonical};
use crate::store::{Key, Op};

/// The rounds of a loop in which a call has worked.
#[derive(Serialize, Deserialize)]
struct Made {
    first: u32,
    latest: u32,
    idempotency_key: String,
}

struct InLoop {
    key: Key,
    /// Whether it is about this call's item alone, or about any item of the step.
    is_of_item: bool,
    round: u32,
    made: Option<Made>,
}

/// What each loop that a call is in knows of it.
pub(super) struct Loops(Vec<InLoop>);

impl Loops {
    pub fn of(run: &Context, call: usize, slot: &Slot) -> Decided<Self> {
        let mut loops = Self::unread(run, call, slot);
        for one in &mut loops.0 {
            one.made = run.facts.document(&one.key)?;
        }
        Ok(loops)
    }

    /// As if the call had never been made.
    pub fn unread(run: &Context, call: usize, slot: &Slot) -> Self {
        let mut loops = Vec::new();
        for round in run.state.rounds(Some(call)) {
            let key = keys::call_in_loop(round.run, &round.step, &canonical(&json!(slot.target())));
            let unread = |key, is_of_item| InLoop {
                key,
                is_of_item,
                round: round.number,
                made: None,
            };
            loops.push(unread(key.clone().and(&round.path), true));
            // In other loops, an item may have changed since it made the call.
            if !round.retries_failures {
                loops.push(unread(key, false));
            }
        }
        Self(loops)
    }

    pub fn is_repeat(&self) -> bool {
        self.earlier().next().is_some()
    }

    /// The idempotency key of the same item's call in the last round. After a round without that call,
    /// another may have undone it, and a service would wrongly pass over a repeat under the old key.
    pub fn last_key(&self) -> Option<&String> {
        let (one, made) = self.earlier().find(|(one, _)| one.is_of_item)?;
        (made.latest + 1 >= one.round).then_some(&made.idempotency_key)
    }

    /// For the commit that records that the call has worked.
    pub fn remember(&self, idempotency_key: &str, expires: Timestamp) -> Vec<Op> {
        let put = |one: &InLoop| {
            let made = Made {
                first: one.made.as_ref().map_or(one.round, |it| it.first),
                latest: one.round,
                idempotency_key: idempotency_key.to_owned(),
            };
            Op::put(one.key.clone(), &made, Some(expires))
        };
        self.0.iter().map(put).collect()
    }

    /// Those that know of the call from an earlier round.
    fn earlier(&self) -> impl Iterator<Item = (&InLoop, &Made)> {
        let made = (self.0.iter()).filter_map(|one| Some((one, one.made.as_ref()?)));
        made.filter(|(one, made)| made.first != one.round)
    }
}
