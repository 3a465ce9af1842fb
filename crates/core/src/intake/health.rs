//! Each trigger's health, and the alerts that come of it.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::env::Env;
use crate::facts::{Decided, Facts};
use crate::keys;
use crate::outbox::alerts::Alert;
use crate::people::quote;
use crate::policy::Policy;
use crate::store::Op;
use crate::submission::Health;
use crate::text::excerpt;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TriggerHealth {
    pub health: HealthStatus,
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
pub enum HealthStatus {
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

    pub fn heard(&mut self, now: Timestamp) {
        (self.last_event, self.last_contact) = (Some(now), Some(now));
        if self.health == HealthStatus::New {
            (self.health, self.since) = (HealthStatus::Good, Some(now));
        }
    }

    /// True if the status has changed.
    pub fn report(&mut self, health: Health, env: &Env) -> bool {
        let (status, error) = match health {
            Health::Good => (HealthStatus::Good, None),
            Health::Failing(error) => (HealthStatus::Failing, Some(error)),
            Health::Broken(error) => (HealthStatus::Broken, Some(error)),
        };
        self.error = error.map(|error| excerpt(&env.mask(&error), 500));
        if status == HealthStatus::Good {
            self.last_contact = Some(env.now);
        }
        let has_changed = std::mem::replace(&mut self.health, status) != status;
        if has_changed {
            self.since = Some(env.now);
        }
        has_changed
    }

    /// What this node has seen, with what all nodes have stored.
    pub fn with_stored(&self, trigger: &str, facts: &Facts) -> Decided<Self> {
        let stored = facts.document(&keys::trigger_health(trigger))?;
        Ok(self.clone().merge(stored.unwrap_or_default()))
    }

    /// Stores it, and raises the alert or the all-clear that is due.
    pub fn review(
        &self,
        name: &str,
        policy: &Policy,
        facts: &Facts,
        env: &Env,
    ) -> Decided<Vec<Op>> {
        let (mut known, key) = (self.with_stored(name, facts)?, keys::trigger_health(name));
        let first_seen = *known.first_seen.get_or_insert(env.now);
        let has_changed = facts.document(&key)?.as_ref() != Some(&known);
        let mut ops = Vec::from_iter(has_changed.then(|| Op::put(key, &known, None)));
        let topic = format!("trigger {name}");
        let has_lasted = known
            .since
            .is_some_and(|since| env.now >= since + policy.daemon.alert_after);
        match (known.health, &known.error) {
            (HealthStatus::Good, _) => {
                let text = format!("The trigger `{name}` works again.");
                ops.extend(
                    Alert::new(topic, format!("The trigger {name} works again"), text)
                        .recover(facts, env)?,
                );
            }
            (status, Some(error)) if status == HealthStatus::Broken || has_lasted => {
                let text = format!("The trigger `{name}` is {status}:\n\n{}", quote(error));
                ops.extend(
                    Alert::new(topic, format!("The trigger {name} is {status}"), text)
                        .raise_once(None, facts, env)?,
                );
            }
            _ => {}
        }
        if let Some(period) = policy.triggers.get(name).and_then(|it| it.expect_every) {
            let topic = format!("silence {name}");
            ops.extend(if env.now >= known.last_event.unwrap_or(first_seen) + period.0 {
let text = format!("The trigger `{name}` has been silent for {period}, which is its `expect_every`.");
Alert::new(topic, format!("The trigger {name} is silent"), text).raise_once(None, facts, env)?
} else {
let text = format!("The trigger `{name}` has events again.");
Alert::new(topic, format!("The trigger {name} has events again"), text).recover(facts, env)?
});
        }
        Ok(ops)
    }
}
