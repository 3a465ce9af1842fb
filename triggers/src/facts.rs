//! What a service says about one of its events, besides the payload.

use jiff::Timestamp;
use nightdesk_core::event::{Event, Origin};
use nightdesk_core::submission::{Addressed, Dedupe, Submission, Twin};
use serde_json::Value;

/// The type of an event whose sender names none.
const UNTYPED: &str = "webhook";

#[derive(Default)]
pub struct Facts {
    /// The same on every delivery of this event.
    pub id: Option<String>,
    pub twin: Option<Twin>,
    pub kind: Option<String>,
    pub sender: Option<String>,
    pub conversation: Option<String>,
    pub origin: Option<Origin>,
    pub addressed: Addressed,
}

impl Facts {
    pub fn into_submission(self, trigger: &str, time: Timestamp, payload: Value) -> Submission {
        let dedupe = self.id.clone().map(Dedupe::by_id);
        let id = (self.id).unwrap_or_else(|| format!("{:032x}", fastrand::u128(..)));
        let kind = self.kind.as_deref().unwrap_or(UNTYPED);
        let event = Event {
            sender: self.sender,
            conversation: self.conversation,
            origin: self.origin,
            ..Event::new(id, trigger, kind, time, payload)
        };
        Submission {
            dedupe,
            twin: self.twin,
            addressed: self.addressed,
            ..event.into()
        }
    }
}

/// `None` unless it is a string with something in it.
pub fn owned(text: &Value) -> Option<String> {
    text.as_str()
        .filter(|text| !text.is_empty())
        .map(String::from)
}
