//! What a mail's headers say.

use std::borrow::Cow;
use std::sync::LazyLock;

use mail_parser::{Address, HeaderName, HeaderValue, Message, MessageParser};
use nightdesk_core::text::excerpt;
use regex::Regex;

use super::{Content, authentication, pattern};
use crate::mail::fingerprint;

/// The longest address of RFC 5321, which is also plenty for a Message-ID.
const MAX_ADDRESS: usize = 254;
const MAX_SUBJECT: usize = 900;
/// The first of the references and the latest ones are kept, as RFC 5537 advises.
const MAX_REFERENCES: usize = 20;

static FORWARD: LazyLock<Regex> =
    LazyLock::new(|| subject_prefix("fwd?|wg|tr|rv|enc|i|vb|vs|vl|pd|doorst|转发|轉寄|転送"));
static REPLY: LazyLock<Regex> =
    LazyLock::new(|| subject_prefix("re|aw|sv|antw|res|r|odp|回复|回覆|答复"));

fn subject_prefix(words: &str) -> Regex {
    pattern(&format!(r"(?i)^(\[[^\]]*\]\s*)?\[?({words})\s*[:：]"))
}

pub struct Head<'a> {
    raw: &'a [u8],
    parsed: Message<'a>,
    /// The bare address in lower case; empty if there is none.
    pub from: String,
    pub from_name: String,
    pub has_several_senders: bool,
    pub to: Vec<String>,
    pub cc: Vec<String>,
    pub subject: String,
    pub message_id: Option<String>,
    /// The mails that it follows, ending with the one that it answers.
    pub references: Vec<String>,
}

impl<'a> Head<'a> {
    pub fn parse(raw: &'a [u8]) -> Option<Self> {
        let raw = raw.trim_ascii_start();
        let parsed = MessageParser::new().parse_headers(raw)?;
        let senders = addresses(&parsed, HeaderName::From);
        let is_usable =
            |address: &String| address.len() <= MAX_ADDRESS && !address.contains(char::is_control);
        let from_name = parsed.from().and_then(|from| from.first()?.name());
        Some(Self {
            has_several_senders: senders.len() > 1
                || parsed.header_values(HeaderName::From).count() > 1,
            from: senders.into_iter().find(is_usable).unwrap_or_default(),
            from_name: excerpt(from_name.unwrap_or_default(), MAX_ADDRESS),
            to: addresses(&parsed, HeaderName::To),
            cc: addresses(&parsed, HeaderName::Cc),
            subject: excerpt(parsed.subject().unwrap_or_default(), MAX_SUBJECT),
            message_id: (parsed.header(HeaderName::MessageId)).and_then(|value| ids(value).next()),
            references: references(&parsed),
            raw,
            parsed,
        })
    }

    /// Says why not, unless the server `authserv_id` found the mail to be from the From domain.
    pub fn authenticate(&self, authserv_id: &str) -> Result<(), String> {
        let header = self.topmost("Authentication-Results");
        authentication::verify(header.as_deref(), authserv_id, &self.from)
            .map_err(|reason| format!("the sender is not authenticated: {reason}"))
    }

    pub fn content(&self) -> Result<Content, String> {
        Content::parse(self.raw)
    }

    pub fn is_forward(&self) -> bool {
        FORWARD.is_match(&self.subject)
    }

    pub fn is_reply(&self) -> bool {
        !self.references.is_empty() || REPLY.is_match(&self.subject)
    }

    /// The same for a second copy of the mail. Nobody can claim another's by using its Message-ID.
    pub fn identity(&self) -> String {
        let Some(id) = &self.message_id else {
            return fingerprint(&[self.raw]);
        };
        let body_start = self.parsed.headers().last().map_or(0, |h| h.offset_end);
        let body = self.raw.get(body_start as usize..).unwrap_or_default();
        let (from, subject) = (self.from.as_bytes(), self.subject.as_bytes());
        fingerprint(&[from, id.as_bytes(), subject, body])
    }

    /// The first header of this name, as it was written. Servers add theirs at the top.
    pub(super) fn topmost(&self, name: &str) -> Option<Cow<'a, str>> {
        let mut headers = self.parsed.headers().iter();
        let header = headers.find(|header| header.name().eq_ignore_ascii_case(name))?;
        let value = (self.raw).get(header.offset_start as usize..header.offset_end as usize)?;
        Some(String::from_utf8_lossy(value.trim_ascii()))
    }
}

/// Only ASCII letters are lowered: the Kelvin sign must not turn into someone's "k".
fn addresses<'a>(message: &Message<'a>, header: HeaderName<'a>) -> Vec<String> {
    (message
        .header_values(header)
        .filter_map(HeaderValue::as_address))
    .flat_map(Address::iter)
    .filter_map(|entry| entry.address())
    .map(str::to_ascii_lowercase)
    .collect()
}

/// Those ids that can be written into a reply's headers as they are.
fn ids(value: &HeaderValue) -> impl Iterator<Item = String> {
    let is_plain = |byte: u8| byte.is_ascii_graphic() && byte != b'<' && byte != b'>';
    (value.as_text_list().unwrap_or_default().iter())
        .filter(move |id| (1..=MAX_ADDRESS).contains(&id.len()) && id.bytes().all(is_plain))
        .map(|id| id.to_string())
}

fn references(message: &Message) -> Vec<String> {
    let mut references: Vec<String> = ids(message.references()).collect();
    if let Some(parent) = ids(message.in_reply_to()).next() {
        references.retain(|id| *id != parent);
        references.push(parent);
    }
    if references.len() > MAX_REFERENCES {
        references.drain(1..=references.len() - MAX_REFERENCES);
    }
    references
}
