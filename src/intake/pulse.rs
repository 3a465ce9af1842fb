//! Each trigger's health, and the alerts that come of it.

use std::collections::HashMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;
use nightdesk_core::keys;
use nightdesk_core::store::{Op, StoreError};
use nightdesk_core::submission::Health;
use nightdesk_core::text::excerpt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::put_off;
use crate::desk::Desk;
use crate::outbox::alerts::Alert;
use crate::people::quote;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TriggerHealth {
    pub health: Standing,
    pub error: Option<String>,
    /// When `health` became what it is.
    #[schemars(with = "Option<String>")]
    pub since: Option<Timestamp>,
    /// When the source last answered well.
    #[schemars(with = "Option<String>")]
    pub last_contact: Option<Timestamp>,
    #[schemars(with = "Option<String>")]
    pub last_event: Option<Timestamp>,
    /// When a daemon first knew the trigger.
    #[schemars(with = "Option<String>")]
    pub first_seen: Option<Timestamp>,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Standing {
    /// Nothing has been heard from it yet.
    #[default]
    New,
    Good,
    Failing,
    Broken,
}

impl TriggerHealth {
    /// Keeps the newer of each fact. A failure that outlasts a restart keeps its start.
    fn merge(self, stored: Self) -> Self {
        let goes_on = self.health == stored.health && self.last_contact <= stored.last_contact;
        let newer = if self.since >= stored.since {
            &self
        } else {
            &stored
        };
        Self {
            health: newer.health,
            error: newer.error.clone(),
            since: if goes_on { stored.since } else { newer.since },
            last_contact: self.last_contact.max(stored.last_contact),
            last_event: self.last_event.max(stored.last_event),
            first_seen: stored.first_seen,
        }
    }
}

/// What this node has seen. It is stored now and then, so that a contact costs no write.
#[derive(Default)]
pub struct Pulses(Mutex<HashMap<String, TriggerHealth>>);

impl Pulses {
    pub(super) fn heard(&self, trigger: &str, now: Timestamp) {
        let mut pulses = self.known();
        let pulse = pulses.entry(trigger.to_owned()).or_default();
        (pulse.last_event, pulse.last_contact) = (Some(now), Some(now));
        if pulse.health == Standing::New {
            (pulse.health, pulse.since) = (Standing::Good, Some(now));
        }
    }

    /// True if the standing has changed.
    pub(super) fn report(&self, trigger: &str, health: Health, desk: &Desk) -> bool {
        let (standing, error) = match health {
            Health::Good => (Standing::Good, None),
            Health::Failing(error) => (Standing::Failing, Some(error)),
            Health::Broken(error) => (Standing::Broken, Some(error)),
        };
        let (mut pulses, now) = (self.known(), Some(desk.now()));
        let pulse = pulses.entry(trigger.to_owned()).or_default();
        pulse.error = error.map(|error| excerpt(&desk.environment.secrets.mask(&error), 500));
        if standing == Standing::Good {
            pulse.last_contact = now;
        }
        let has_changed = std::mem::replace(&mut pulse.health, standing) != standing;
        if has_changed {
            pulse.since = now;
        }
        has_changed
    }

    /// What all nodes know, and what is stored.
    pub async fn read(
        &self,
        desk: &Desk,
        trigger: &str,
    ) -> Result<(TriggerHealth, TriggerHealth), StoreError> {
        let stored: TriggerHealth = desk
            .store
            .document(&keys::pulse(trigger))
            .await?
            .unwrap_or_default();
        let own = self.known().get(trigger).cloned().unwrap_or_default();
        Ok((own.merge(stored.clone()), stored))
    }

    fn known(&self) -> MutexGuard<'_, HashMap<String, TriggerHealth>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Stores the trigger's pulse, and raises the alert or the all-clear that is due.
pub async fn review(desk: &Desk, name: &str) -> Result<(), StoreError> {
    let ((mut pulse, stored), now, parts) = (
        desk.pulses.read(desk, name).await?,
        desk.now(),
        desk.parts(),
    );
    let first_seen = *pulse.first_seen.get_or_insert(now);
    if pulse != stored {
        desk.commit([Op::put(keys::pulse(name), &pulse, None)])
            .await?;
    }

    if (parts.config.triggers.get(name)).is_some_and(|trigger| !trigger.precheck.is_empty()) {
        put_off::mark_ended(desk).await?;
    }

    let topic = format!("trigger {name}");
    let has_lasted = pulse
        .since
        .is_some_and(|since| now >= since + parts.config.daemon.alert_after.0);
    match (pulse.health, &pulse.error) {
        (Standing::Good, _) => {
            let text = format!("The trigger `{name}` works again.");
            Alert::new(topic, format!("The trigger {name} works again"), text)
                .recover(desk)
                .await?;
        }
        (health, Some(error)) if health == Standing::Broken || has_lasted => {
            let text = format!("The trigger `{name}` is {health}:\n\n{}", quote(error));
            Alert::new(topic, format!("The trigger {name} is {health}"), text)
                .raise_once(desk, None)
                .await?;
        }
        _ => {}
    }

    let Some(period) = parts
        .config
        .triggers
        .get(name)
        .and_then(|trigger| trigger.expect_every)
    else {
        return Ok(());
    };
    let topic = format!("silence {name}");
    if now >= pulse.last_event.unwrap_or(first_seen) + period.0 {
        let text = format!(
            "The trigger `{name}` has been silent for {period}, which is its `expect_every`."
        );
        Alert::new(topic, format!("The trigger {name} is silent"), text)
            .raise_once(desk, None)
            .await
    } else {
        let text = format!("The trigger `{name}` has events again.");
        Alert::new(topic, format!("The trigger {name} has events again"), text)
            .recover(desk)
            .await
    }
}
