//! What a schedule remembers between slots.

use jiff::Timestamp;
use nightdesk_core::submission::Likeness;
use nightdesk_host::intake::{Intake, IntakeError};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::settings::Settings;
use crate::mail::fingerprint;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Cursor {
    /// The expression and zone that `due` came from; empty if it has only been fired by hand.
    pub schedule: String,
    pub due: Timestamp,
    /// How many slots in a row found the last run unfinished.
    pub overlaps: u32,
    /// A fingerprint of `discover`, by which a renamed trigger knows its cursor.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// When a slot last stored all that `discover` had listed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub listed: Option<Timestamp>,
    /// `discover` has yet to list the items that are older than the trigger.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_before_first_look: bool,
}

impl Cursor {
    pub fn new(settings: &Settings, due: Timestamp) -> Self {
        let command = settings.discover.as_ref().map(|words| {
            let words: Vec<&[u8]> = words.iter().map(String::as_bytes).collect();
            fingerprint(&words)
        });
        Self {
            schedule: format!("{} {}", settings.cron, settings.timezone),
            due,
            overlaps: 0,
            command,
            listed: None,
            is_before_first_look: !settings.backlog,
        }
    }

    /// The stored one of the trigger that `self` is for.
    pub async fn stored(&self, intake: &dyn Intake) -> Result<Option<Self>, IntakeError> {
        let stored = intake.cursor(&|other| self.likeness(other)).await?;
        Ok(stored.and_then(|stored| Self::deserialize(stored).ok()))
    }

    fn likeness(&self, other: &Value) -> Likeness {
        match Self::deserialize(other) {
            Ok(other) if other.command.is_some() && other.command == self.command => Likeness::Same,
            Ok(other) if other.command.is_none() && other.schedule == self.schedule => {
                Likeness::Possible
            }
            _ => Likeness::Other,
        }
    }

    /// The time for the items of a listing. Those of the first one after a restore may have been
    /// handled since the backup, so they date from before the restore.
    pub async fn item_time(
        &self,
        intake: &dyn Intake,
        now: Timestamp,
    ) -> Result<Timestamp, IntakeError> {
        let restored = intake.restored().await?;
        let restored = restored.filter(|restored| self.listed <= Some(*restored));
        Ok(restored.map_or(now, |restored| restored.min(now)))
    }

    pub fn moved_to(&self, due: Timestamp, overlaps: u32) -> Self {
        Self {
            due,
            overlaps,
            ..self.clone()
        }
    }

    pub fn value(&self) -> Value {
        json!(self)
    }
}
