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

/// Which calls of a step in a loop a document is about.
#[derive(Clone, Copy, PartialEq)]
enum About {
    /// This call, by any of the step's items.
    StepCall,
    /// This call, by this item.
    ItemCall,
    /// Any call of this tool, by this item.
    ItemTool,
}

struct InLoop {
    key: Key,
    about: About,
    round: u32,
    made: Option<Made>,
}

/// What each loop that a call is in knows of it.
pub(super) struct Loops(Vec<InLoop>);

impl Loops {
    pub fn of(run: &Context, call: usize, slot: &Slot) -> Decided<Self> {
        let mut loops = Self::unread(run, call, slot);
        let keys = Vec::from_iter(loops.0.iter().map(|one| one.key.clone()));
        for (one, found) in loops.0.iter_mut().zip(run.facts.all_raw(&keys)?) {
            one.made = found.map(|json| json.parse()).transpose()?;
        }
        Ok(loops)
    }

    /// As if the call had never been made.
    pub fn unread(run: &Context, call: usize, slot: &Slot) -> Self {
        let (mut loops, same) = (Vec::new(), canonical(&json!(slot.target())));
        for round in run.state.rounds(Some(call)) {
            let key = |what: &str| keys::call_in_loop(round.run, &round.step, what);
            let unread = |key, about| InLoop {
                key,
                about,
                round: round.number,
                made: None,
            };
            loops.push(unread(key(&same).and(&round.path), About::ItemCall));
            loops.push(unread(
                key(slot.target().0).and(&round.path),
                About::ItemTool,
            ));
            // In other loops, an item may have changed since it made the call.
            if !round.retries_failures {
                loops.push(unread(key(&same), About::StepCall));
            }
        }
        Self(loops)
    }

    pub fn is_repeat(&self) -> bool {
        self.earlier().next().is_some()
    }

    /// The idempotency key of the same item's call in the last round. Another call of the tool, or a
    /// round without this one, may have undone it, and a service would pass over a repeat under that key.
    pub fn last_key(&self) -> Option<&String> {
        let (one, made) = (self.earlier()).find(|(one, _)| one.about == About::ItemCall)?;
        let of_tool = self.0.iter().filter(|it| it.about == About::ItemTool);
        let is_latest =
            (of_tool.flat_map(|it| &it.made)).all(|it| it.idempotency_key == made.idempotency_key);
        (is_latest && made.latest + 1 >= one.round).then_some(&made.idempotency_key)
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
        made.filter(|(one, made)| one.about != About::ItemTool && made.first != one.round)
    }
}
