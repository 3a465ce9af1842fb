//! The trigger's place in its mailbox.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Dedupe, Intake, IntakeError};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cursor {
    /// The user and the mailbox.
    mailbox: String,
    /// The UIDVALIDITY that `uid` belongs to; absent until the server has been reached.
    pub validity: Option<u32>,
    /// Every mail up to this one is settled.
    pub uid: u32,
    /// Mail up to this UID was there when we came, so only its time tells whether it is new.
    pub found_up_to: u32,
    /// Found mail that was received before this is old. Dedupe keys tell the rest apart.
    new_since: Option<Timestamp>,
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
        let stored = (intake.cursor().await?)
            .and_then(|stored| serde_json::from_value::<Self>(stored).ok())
            .filter(|stored| stored.mailbox == mailbox);
        if let Some(stored) = stored {
            return Ok(stored);
        }
        let first = Self {
            mailbox,
            validity: None,
            uid: 0,
            found_up_to: 0,
            new_since: (!backlog).then_some(now),
        };
        intake.move_cursor(first.value()).await?;
        Ok(first)
    }

    /// At the start of a mailbox whose UIDs are new to us.
    pub fn restarted(&self, validity: u32, highest_uid: u32, now: Timestamp) -> Self {
        // Mail from before this may have been handled, and its dedupe key be gone.
        let remembered_since = self.validity.map(|_| now - Dedupe::by_id("").lasts);
        Self {
            new_since: self.new_since.max(remembered_since),
            validity: Some(validity),
            uid: 0,
            found_up_to: highest_uid,
            ..self.clone()
        }
    }

    pub fn is_old(&self, uid: u32, received: Option<Timestamp>) -> bool {
        uid <= self.found_up_to && received < self.new_since
    }

    pub fn past(&self, uid: u32) -> Self {
        Self {
            uid,
            ..self.clone()
        }
    }

    pub fn value(&self) -> Value {
        json!(self)
    }
}
