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
    round: u32,
    made: Option<Made>,
}

/// What each loop that a call is in knows of it.
pub(super) struct Loops(Vec<InLoop>);

impl Loops {
    pub fn of(run: &Context, slot: &Slot) -> Decided<Self> {
        let mut loops = Self::unread(run, slot);
        for one in &mut loops.0 {
            one.made = run.facts.document(&one.key)?;
        }
        Ok(loops)
    }

    /// As if the call had never been made.
    pub fn unread(run: &Context, slot: &Slot) -> Self {
        let loops = run.state.rounds().into_iter().map(|round| InLoop {
            key: keys::call_in_loop(round.run, &round.step, &canonical(&json!(slot.target()))),
            round: round.number,
            made: None,
        });
        Self(loops.collect())
    }

    pub fn is_repeat(&self) -> bool {
        self.earlier().next().is_some()
    }

    /// The idempotency key of the last round's call. After a round without that call, another may
    /// have undone it, and a service would wrongly pass over a repeat under the old key.
    pub fn last_key(&self) -> Option<&String> {
        let (round, made) = self.earlier().next()?;
        (made.latest + 1 >= round).then_some(&made.idempotency_key)
    }

    /// For the commit that records that the call has worked.
    pub fn remember(&self, idempotency_key: &str, expires: Timestamp) -> Vec<Op> {
        let put = |InLoop { key, round, made }: &InLoop| {
            let made = Made {
                first: made.as_ref().map_or(*round, |it| it.first),
                latest: *round,
                idempotency_key: idempotency_key.to_owned(),
            };
            Op::put(key.clone(), &made, Some(expires))
        };
        self.0.iter().map(put).collect()
    }

    /// The present round of each loop in which an earlier one has made the call.
    fn earlier(&self) -> impl Iterator<Item = (u32, &Made)> {
        let made = (self.0.iter()).filter_map(|it| Some((it.round, it.made.as_ref()?)));
        made.filter(|(round, made)| made.first != *round)
    }
}
