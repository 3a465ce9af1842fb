//! What a run does when its model fails or is paused.

use std::time::Duration;

use jiff::Timestamp;
use nightdesk_core::keys;
use nightdesk_core::model::ModelError;
use nightdesk_core::run::{ModelFailure, Record};
use nightdesk_core::usage::Usage;

use super::outage::{Failure, Outage};
use super::session::{Flow, Session};
use crate::outbox::alerts::Alert;

const LONGEST_BACKOFF: Duration = Duration::from_mins(1);
const LONGEST_PAUSE_CHECK: Duration = Duration::from_mins(5);

impl Session {
    pub(super) async fn await_model(&mut self, model: &str, paused: &[Outage]) -> Flow {
        let (Some(first), now) = (paused.first(), self.desk.now()) else {
            return Ok(());
        };
        let is_over = self.state.has_waited_out_outage(now);
        if self.state.attempt.outages == 0 || is_over {
            self.set_back(
                ModelFailure::Outage,
                &first.error,
                Usage::default(),
                None,
                0,
            );
        }
        if is_over {
            return Ok(());
        }
        // The longer the outage, the less often a waiting run looks; recovery wakes them all.
        let age: Duration = now
            .duration_since(first.since)
            .try_into()
            .unwrap_or_default();
        let probe_at = paused
            .iter()
            .map(|outage| outage.probe_at)
            .min()
            .unwrap_or(now);
        let until =
            probe_at.max(now + age.min(LONGEST_PAUSE_CHECK).mul_f64(self.desk.ids.jitter()));
        let (signal, reason) = (
            keys::model_is_back(model),
            format!("the model is paused: {}", first.error),
        );
        let is_back = |session: &Self| session.desk.outages.paused(model).is_none();
        self.park_for_signal(Some(until), signal, reason, is_back)
            .await
    }

    pub(super) async fn take_failure(
        &mut self,
        name: &str,
        has_fallback: bool,
        error: ModelError,
        began: Timestamp,
        millis: u64,
    ) -> Flow {
        let (text, nothing) = (format!("models.{name}: {error}"), Usage::default());
        let reserved = self
            .state
            .asking
            .as_ref()
            .map_or(nothing, |asking| asking.usage);
        let (billed, retry_after) = match &error {
            ModelError::TooLong(_) | ModelError::Rejected(_) => {
                let setback = if matches!(error, ModelError::TooLong(_)) {
                    ModelFailure::TooLong
                } else {
                    ModelFailure::Rejected
                };
                self.set_back(setback, &text, nothing, None, millis);
                return Ok(());
            }
            ModelError::Unavailable { retry_after, .. } => (nothing, *retry_after),
            ModelError::Interrupted(_) => (reserved, None),
            ModelError::Account(_) => (nothing, None),
        };
        let failure = Failure {
            began,
            error: text,
            retry_after,
            needs_person: matches!(error, ModelError::Account(_)),
        };
        let now = self.desk.now();
        let outage = self.desk.outages.failed(name, &failure, now);
        let backoff =
            Duration::from_secs(1 << self.state.attempt.outages.min(6)).min(LONGEST_BACKOFF);
        let wait = backoff
            .mul_f64(self.desk.ids.jitter())
            .max(retry_after.unwrap_or_default());
        let is_up_to_the_pause = failure.needs_person || (has_fallback && outage.is_paused());
        // An outage is not the run's working time.
        self.set_back(
            ModelFailure::Outage,
            &failure.error,
            billed,
            (!is_up_to_the_pause).then(|| now + wait),
            0,
        );
        if outage.is_lasting() {
            self.save().await?;
            let meanwhile = if has_fallback {
                "Its fallback takes over."
            } else {
                "Its runs wait for up to a day."
            };
            let text = format!("The model `{name}` is paused: {error}\n\n{meanwhile}");
            Alert::new(
                format!("model {name}"),
                format!("The model {name} is paused"),
                text,
            )
            .raise_once(&self.desk, None)
            .await?;
        }
        Ok(())
    }

    /// The provider may have billed it, so the reservation counts as spent.
    pub(super) fn write_off(&mut self) {
        let reserved = self
            .state
            .asking
            .as_ref()
            .map(|asking| asking.usage)
            .unwrap_or_default();
        self.set_back(
            ModelFailure::Lost,
            "the call was broken off",
            reserved,
            None,
            0,
        );
    }

    pub(super) fn set_back(
        &mut self,
        setback: ModelFailure,
        error: &str,
        usage: Usage,
        retry_at: Option<Timestamp>,
        millis: u64,
    ) {
        self.settle(usage);
        self.record(Record::ModelFailed {
            setback,
            error: self.mask(error),
            usage,
            retry_at,
            millis,
        });
    }
}
