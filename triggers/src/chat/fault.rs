//! Why a chat service cannot be read, and how long to wait before the next try.

use std::time::Duration;

use nightdesk_core::submission::Health;
use nightdesk_host::intake::{Intake, IntakeError};
use tokio::time::sleep;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// Slack offers an event again after one minute, and for the last time after five more.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_PAUSE_WHEN_BROKEN: Duration = Duration::from_mins(2);

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// It may mend itself. The service may have said how long to wait.
    #[error("{0}")]
    Passing(String, Option<Duration>),
    /// It needs a person.
    #[error("{0}")]
    Lasting(String),
}

impl Fault {
    pub fn passing(reason: impl ToString) -> Self {
        Self::Passing(reason.to_string(), None)
    }

    pub fn health(&self) -> Health {
        match self {
            Self::Passing(reason, _) => Health::Failing(reason.clone()),
            Self::Lasting(reason) => Health::Broken(reason.clone()),
        }
    }
}

impl From<IntakeError> for Fault {
    fn from(error: IntakeError) -> Self {
        Self::passing(error)
    }
}

/// Each pause is twice as long as the one before.
pub struct Backoff(Duration);

impl Default for Backoff {
    fn default() -> Self {
        Self(FIRST_PAUSE)
    }
}

impl Backoff {
    /// Reports the fault first, if there was one.
    pub async fn pause(&mut self, fault: Option<Fault>, intake: &dyn Intake) {
        let (asked, longest) = match &fault {
            Some(Fault::Lasting(_)) => (None, LONGEST_PAUSE_WHEN_BROKEN),
            Some(Fault::Passing(_, asked)) => (*asked, LONGEST_PAUSE),
            None => (None, LONGEST_PAUSE),
        };
        if let Some(fault) = fault {
            intake.report(fault.health()).await;
        }
        let pause = self.0.min(longest);
        let jittered = pause.mul_f64(1.0 + fastrand::f64() / 5.0);
        sleep(jittered.max(asked.unwrap_or_default())).await;
        self.0 = pause * 2;
    }
}
