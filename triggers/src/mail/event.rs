//! A mail that was admitted, as an event.

use jiff::Timestamp;
use nightdesk_core::event::{Event, MailOrigin, Origin};
use nightdesk_core::submission::{Dedupe, Quote, Submission};
use serde_json::json;

use super::message::route::Route;
use super::message::{Content, Head, automatic, quotes};
use super::thread;

/// When and where a mail reached the server.
#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    pub time: Timestamp,
    /// UIDVALIDITY and UID; absent for a mail that must not be filed.
    pub uid: Option<(u32, u32)>,
}

pub struct Admitted<'a> {
    pub head: &'a Head<'a>,
    pub route: &'a Route,
    pub is_automatic: bool,
    pub arrival: Arrival,
}

impl Admitted<'_> {
    pub fn submission(&self, trigger: &str, content: Content) -> Submission {
        let (head, writer) = (self.head, &self.route.writer);
        let with_appendix = |own: &str| format!("{own}{}", content.appendix).trim().to_owned();
        let text = with_appendix(&content.text);
        let split = quotes::split(&content.text, head.is_reply()).filter(|_| !head.is_forward());
        let quote = split.map(|split| Quote {
            rest: with_appendix(&split.own),
            quoted: split.quoted,
        });
        let attachments: Vec<_> = (content.attachments.iter())
            .map(|file| {
                json!({"name": file.name, "media_type": file.media_type, "size": file.content.len()})
            })
            .collect();
        let mut payload = json!({
            "from": writer.address,
            "from_name": writer.name,
            "to": head.to,
            "cc": head.cc,
            "subject": head.subject,
            "text": text,
            "full_text": text,
            "automatic": self.is_automatic,
            "attachments": attachments,
        });
        if let Some(via) = self.route.via() {
            payload["via"] = via.into();
        }
        if self.route.is_unverified {
            payload["unverified"] = true.into();
        }

        let (identity, origin) = (head.identity(&writer.address), self.origin());
        let id = head.message_id.clone().unwrap_or_else(|| identity.clone());
        let mut event = Event::new(id, trigger, "mail", self.arrival.time, payload);
        event.sender = Some(origin.sender());
        // With the writer in the key, quoting another person's ids leads to a thread of one's own.
        event.conversation = Some(format!("mail:{}:{}", writer.address, origin.thread_token));
        event.origin = Some(Origin::Mail(origin));
        Submission {
            dedupe: Some(Dedupe::by_id(format!("mail:{identity}"))),
            quote,
            attachments: content.attachments,
            ..event.into()
        }
    }

    pub fn origin(&self) -> MailOrigin {
        let (head, route) = (self.head, self.route);
        let is_unread = automatic::is_unread(&route.writer.address) || route.is_anonymous();
        MailOrigin {
            from: route.writer.address.clone(),
            subject: head.subject.clone(),
            message_id: head.message_id.clone(),
            references: head.references.clone(),
            thread_token: thread::token(head, route),
            automatic: self.is_automatic || is_unread,
            lacks_address: route.is_anonymous() || is_unread && !self.is_automatic,
            unverified: route.is_unverified,
            uid: self.arrival.uid,
        }
    }
}
