//! Whose run a free worker takes next, for every back end.

use std::collections::HashMap;

use nightdesk_core::id::RunId;

/// The longest ready of one trigger's claimable runs for one agent.
pub(super) struct Offer<'a> {
    pub run: RunId,
    pub ready: u64,
    pub agent: &'a str,
    pub trigger: &'a str,
    pub running_of_agent: usize,
    pub running_of_trigger: usize,
}

/// When each agent and trigger was last served. With a single worker nothing is running at a
/// claim, and only this makes them take turns.
#[derive(Default)]
pub(super) struct Rotation {
    turns: u64,
    agents: HashMap<String, LastTurns>,
}

#[derive(Default)]
struct LastTurns {
    own: u64,
    triggers: HashMap<String, u64>,
}

impl Rotation {
    /// Picks an offer, and counts that as the turn of its agent and trigger.
    pub fn choose<'a>(&mut self, offers: impl Iterator<Item = Offer<'a>>) -> Option<RunId> {
        let chosen = offers.min_by_key(|offer| {
            let last = self.agents.get(offer.agent);
            let of_trigger = last.and_then(|last| last.triggers.get(offer.trigger));
            (
                (offer.running_of_agent, last.map(|last| last.own)),
                (offer.running_of_trigger, of_trigger),
                (offer.ready, offer.run),
            )
        })?;
        self.turns += 1;
        let last = self.agents.entry(chosen.agent.to_owned()).or_default();
        last.own = self.turns;
        last.triggers.insert(chosen.trigger.to_owned(), self.turns);
        Some(chosen.run)
    }
}
