//! The trigger's place in its mailbox.

use std::time::Duration;

use jiff::Timestamp;
use nightdesk_core::submission::{Dedupe, Likeness};
use nightdesk_host::intake::{Intake, IntakeError};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// How far the stored `read_until` may lag, so that a quiet mailbox costs few writes.
const READ_UNTIL_LAG: Duration = Duration::from_mins(10);
/// How far the server's clock may be behind ours.
const CLOCK_SKEW: Duration = Duration::from_mins(5);
/// A trigger that stopped reading another mailbox longer ago was removed, and not renamed.
const LONGEST_RENAME: Duration = Duration::from_hours(24);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cursor {
    /// The user and the mailbox.
    mailbox: String,
    /// The UIDVALIDITY that `uid` belongs to; absent until the server has been reached.
    pub validity: Option<u32>,
    /// Every mail up to this one has a run or a recorded rejection.
    pub uid: u32,
    /// Mail up to this UID was already in the mailbox at first contact, so only its arrival time
    /// tells whether it is new.
    pub found_up_to: u32,
    /// Of that mail, what arrived before this time is left alone. Dedupe keys hold back repeats.
    new_since: Option<Timestamp>,
    /// All mail that had arrived by this time has been read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    read_until: Option<Timestamp>,
    /// `validity` and `uid` under the user or mailbox that was configured before.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    former: Option<(u32, u32)>,
}

impl Cursor {
    /// A first start is stored before the server is reached, so that mail which arrives during an
    /// outage is new.
    pub async fn load(
        intake: &dyn Intake,
        mailbox: String,
        backlog: bool,
        now: Timestamp,
    ) -> Result<Self, IntakeError> {
        let likeness = |other: &Value| match Self::deserialize(other) {
            Ok(other) if other.mailbox == mailbox => Likeness::Same,
            Ok(other) if other.read_until > Some(now - LONGEST_RENAME) => Likeness::Possible,
            _ => Likeness::Other,
        };
        let stored = intake.cursor(&likeness).await?;
        let stored = stored.and_then(|stored| Self::deserialize(stored).ok());
        if let Some(stored) = stored.as_ref().filter(|stored| stored.mailbox == mailbox) {
            return Ok(stored.clone());
        }
        let new_since = (stored.as_ref()).map_or(now, |stored| stored.unread_since(now));
        let first = Self {
            mailbox,
            validity: None,
            uid: 0,
            found_up_to: 0,
            new_since: (!backlog).then_some(new_since),
            read_until: None,
            former: stored.and_then(|old| old.validity.map(|of| (of, old.uid)).or(old.former)),
        };
        intake.move_cursor(first.value()).await?;
        Ok(first)
    }

    /// Another user or mailbox may or may not lead to the same mail, and two mailboxes can have the
    /// same UIDVALIDITY. So only the time can say what still waits there.
    fn unread_since(&self, now: Timestamp) -> Timestamp {
        let since = (self.read_until).map_or(remembered_since(now), |time| time - CLOCK_SKEW);
        self.new_since.map_or(since, |first| first.max(since))
    }

    /// At the start of a mailbox whose UIDs are new to us.
    pub fn restarted(&self, validity: u32, highest_uid: u32, now: Timestamp) -> Self {
        let was_read = self.validity.is_some() || self.former.is_some_and(|(of, _)| of == validity);
        Self {
            new_since: self.new_since.max(was_read.then(|| remembered_since(now))),
            validity: Some(validity),
            uid: 0,
            found_up_to: highest_uid,
            ..self.clone()
        }
    }

    pub fn is_old(&self, uid: u32, received: Option<Timestamp>) -> bool {
        // The server rounds a time down to its second, which must not make an unread mail old.
        let is_unread =
            (self.former).is_some_and(|(of, last)| Some(of) == self.validity && uid > last);
        let rounding = Duration::from_secs(is_unread.into());
        uid <= self.found_up_to && received < self.new_since.map(|since| since - rounding)
    }

    pub fn past(&self, uid: u32) -> Self {
        Self {
            uid,
            ..self.clone()
        }
    }

    /// The cursor once all mail that was there at `time` is read. `None` if that is not worth a write.
    pub fn caught_up(&self, time: Timestamp) -> Option<Self> {
        let is_stale = self.read_until < Some(time - READ_UNTIL_LAG);
        (is_stale || self.uid < self.found_up_to).then(|| Self {
            read_until: Some(time),
            ..self.past(self.uid.max(self.found_up_to))
        })
    }

    pub fn value(&self) -> Value {
        json!(self)
    }
}

/// Mail from before this may have been handled, and its dedupe key be gone.
fn remembered_since(now: Timestamp) -> Timestamp {
    now - Dedupe::by_id("").lasts
}
