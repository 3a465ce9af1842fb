//! An event, as its sender knows it.

use jiff::Timestamp;
use nightdesk_core::event::{Attachment, Event};
use nightdesk_core::submission::{Dedupe, Submission};
use serde_json::json;

use super::text::Mark;

#[derive(Clone, Debug)]
pub struct Letter {
    pub trigger: &'static str,
    pub sender: &'static str,
    /// Blank for none.
    pub thread: &'static str,
    pub is_trusted: bool,
    pub text: String,
    pub has_file: bool,
}

impl Letter {
    pub fn to(trigger: &'static str) -> Self {
        Self {
            trigger,
            sender: "ann",
            thread: "",
            is_trusted: true,
            text: String::new(),
            has_file: false,
        }
    }

    pub fn shares_thread_with(&self, other: &Self) -> bool {
        !self.thread.is_empty() && self.thread == other.thread
    }

    pub fn submission(&self, number: usize, now: Timestamp) -> Submission {
        let (mark, id) = (Mark::Event(number), number.to_string());
        let text = format!("{mark} {}", self.text);
        let payload = json!({ "text": text, "thread": self.thread, "trusted": self.is_trusted });
        let event = Event {
            sender: Some(self.sender.to_owned()),
            conversation: (self.trigger == "chat").then(|| self.thread.to_owned()),
            ..Event::new(id.clone(), self.trigger, "letter", now, payload)
        };
        let file = Attachment {
            name: "note.txt".to_owned(),
            media_type: "text/plain".to_owned(),
            content: mark.to_string().into(),
        };
        Submission {
            dedupe: Some(Dedupe::by_id(id)),
            attachments: Vec::from_iter(self.has_file.then_some(file)),
            ..event.into()
        }
    }
}
