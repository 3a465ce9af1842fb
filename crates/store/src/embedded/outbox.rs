//! The deliveries that are pending or dead, and the claims on them. Like the queue it is kept in
//! memory, so a restart ends every claim.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use jiff::Timestamp;
use nightdesk_core::id::RunId;
use nightdesk_core::store::{Delivery, DeliveryId, DeliveryState};

#[derive(Default)]
struct Channel {
    pending: u64,
    unclaimed: BTreeSet<(Timestamp, DeliveryId)>,
}

#[derive(Default)]
pub struct Outbox {
    channels: BTreeMap<String, Channel>,
    claimed: HashSet<DeliveryId>,
    dead: u64,
    /// How many of each run's deliveries are pending or dead.
    unsettled: HashMap<RunId, u32>,
}

impl Outbox {
    pub fn remove(&mut self, delivery: &Delivery) {
        match delivery.state {
            DeliveryState::Sent | DeliveryState::Dropped => return,
            DeliveryState::Dead => self.dead -= 1,
            DeliveryState::Pending => {
                let channel = self.channels.entry(delivery.channel.clone()).or_default();
                channel.pending -= 1;
                channel
                    .unclaimed
                    .remove(&(delivery.due, delivery.id.clone()));
            }
        }
        if let Some(run) = delivery.run
            && let Some(count @ 2..) = self.unsettled.remove(&run)
        {
            self.unsettled.insert(run, count - 1);
        }
    }

    pub fn insert(&mut self, delivery: &Delivery) {
        match delivery.state {
            DeliveryState::Sent | DeliveryState::Dropped => return,
            DeliveryState::Dead => self.dead += 1,
            DeliveryState::Pending => {
                let channel = self.channels.entry(delivery.channel.clone()).or_default();
                channel.pending += 1;
                if !self.claimed.contains(&delivery.id) {
                    channel
                        .unclaimed
                        .insert((delivery.due, delivery.id.clone()));
                }
            }
        }
        if let Some(run) = delivery.run {
            *self.unsettled.entry(run).or_default() += 1;
        }
    }

    /// Takes effect with the delivery's next `insert`.
    pub fn end_claim(&mut self, id: &DeliveryId) {
        self.claimed.remove(id);
    }

    pub fn claim(&mut self, channel: &str, now: Timestamp) -> Option<DeliveryId> {
        let unclaimed = &mut self.channels.get_mut(channel)?.unclaimed;
        unclaimed.first().filter(|(due, _)| *due <= now)?;
        let (_, id) = unclaimed.pop_first()?;
        self.claimed.insert(id.clone());
        Some(id)
    }

    pub fn next_due(&self, channel: &str, now: Timestamp) -> Option<Timestamp> {
        let soonest = now.checked_add(jiff::SignedDuration::from_nanos(1)).ok()?;
        let unclaimed = &self.channels.get(channel)?.unclaimed;
        let mut later = unclaimed.range((soonest, DeliveryId(String::new()))..);
        later.next().map(|(due, _)| *due)
    }

    pub fn pending_channels(&self) -> Vec<String> {
        let busy = self
            .channels
            .iter()
            .filter(|(_, channel)| channel.pending > 0);
        busy.map(|(name, _)| name.clone()).collect()
    }

    pub fn pending(&self) -> u64 {
        self.channels.values().map(|channel| channel.pending).sum()
    }

    pub fn pending_on(&self, channel: &str) -> u64 {
        self.channels.get(channel).map_or(0, |it| it.pending)
    }

    pub fn dead(&self) -> u64 {
        self.dead
    }

    pub fn is_settled(&self, run: RunId) -> bool {
        !self.unsettled.contains_key(&run)
    }
}
