//! Hands what was read in a chat to the daemon.

use std::sync::Arc;

use nightdesk_core::chat::{Press, Pressed};
use nightdesk_host::clock::Clock;
use nightdesk_host::intake::{Intake, IntakeError};
use nightdesk_host::source::Sample;
use serde_json::Value;

use super::filter::Skip;
use crate::facts::Facts;

#[derive(Clone)]
pub struct Inbox {
    pub trigger: String,
    pub clock: Arc<dyn Clock>,
    pub intake: Arc<dyn Intake>,
}

impl Inbox {
    /// After `Ok`, the service may be told that it has arrived.
    pub async fn take(
        &self,
        meaning: Result<Facts, Skip>,
        payload: Value,
    ) -> Result<(), IntakeError> {
        match meaning {
            Ok(facts) => {
                let submission = facts.into_submission(&self.trigger, self.clock.now(), payload);
                self.intake.submit(submission).await.map(drop)
            }
            Err(Skip::TurnedAway(reason)) => self.intake.reject(&reason, None).await,
            Err(Skip::Ordinary(_)) => Ok(()),
        }
    }

    /// A press is never offered again, so a person is told if it could not be stored.
    pub async fn press(&self, press: Press) -> Pressed {
        self.intake.press(press).await.unwrap_or_else(|error| {
            tracing::warn!(trigger = self.trigger, %error, "a press was not stored");
            Pressed::Refused("This could not be stored. Please press again.".to_owned())
        })
    }
}

/// What firing a trigger by hand gives. `read` says what a saved payload means.
pub fn sample(
    trigger: &str,
    clock: &dyn Clock,
    body: Option<&[u8]>,
    read: impl FnOnce(&mut Value) -> Result<Facts, Skip>,
) -> anyhow::Result<Sample> {
    let Some(body) = body else {
        let reason = "a chat trigger needs a saved message, given with `--event`";
        return Ok(Sample::Unwanted(reason.to_owned()));
    };
    let mut payload = crate::json::parse(&String::from_utf8_lossy(body))
        .map_err(|unfit| anyhow::anyhow!("the event {unfit}"))?;
    Ok(match read(&mut payload) {
        Ok(facts) => {
            let event = facts.into_submission(trigger, clock.now(), payload).event;
            Sample::Events(vec![event.into()])
        }
        Err(Skip::TurnedAway(reason) | Skip::Ordinary(reason)) => Sample::Unwanted(reason),
    })
}
