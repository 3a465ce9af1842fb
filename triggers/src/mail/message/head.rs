//! What a mail's headers say.

use std::borrow::Cow;
use std::sync::LazyLock;

use mail_parser::{Address, Header, HeaderName, HeaderValue, Message, MessageParser, MimeHeaders};
use nightdesk_core::text::excerpt;
use regex::Regex;

use super::{charset, pattern};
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

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Person {
    /// Bare, and in lower case.
    pub address: String,
    pub name: String,
}

pub struct Head<'a> {
    pub(super) raw: &'a [u8],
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
        let from = in_utf8(&parsed, HeaderName::From);
        let from = from
            .as_ref()
            .and_then(|line| MessageParser::new().parse_headers(line));
        let from_name = from.as_ref().and_then(|mail| mail.from()?.first()?.name());
        let subject = in_utf8(&parsed, HeaderName::Subject);
        let subject = subject
            .as_ref()
            .and_then(|line| MessageParser::new().parse_headers(line));
        Some(Self {
            has_several_senders: senders.len() > 1
                || parsed.header_values(HeaderName::From).count() > 1,
            from: senders
                .into_iter()
                .find(|it| is_usable(it))
                .unwrap_or_default(),
            from_name: excerpt(from_name.unwrap_or_default(), MAX_ADDRESS),
            to: addresses(&parsed, HeaderName::To),
            cc: addresses(&parsed, HeaderName::Cc),
            subject: excerpt(
                subject
                    .as_ref()
                    .and_then(Message::subject)
                    .unwrap_or_default(),
                MAX_SUBJECT,
            ),
            message_id: (parsed.header(HeaderName::MessageId)).and_then(|value| ids(value).next()),
            references: references(&parsed),
            raw,
            parsed,
        })
    }

    pub fn is_forward(&self) -> bool {
        FORWARD.is_match(&self.subject)
    }

    pub fn is_reply(&self) -> bool {
        !self.references.is_empty() || REPLY.is_match(&self.subject)
    }

    /// The same for a second copy of the mail. Another mail that reuses its Message-ID differs.
    pub fn identity(&self, writer: &str) -> String {
        let Some(id) = &self.message_id else {
            return fingerprint(&[self.raw]);
        };
        let body_start = self.parsed.headers().last().map_or(0, |h| h.offset_end);
        let body = self.raw.get(body_start as usize..).unwrap_or_default();
        let (from, subject) = (writer.as_bytes(), self.subject.as_bytes());
        fingerprint(&[from, id.as_bytes(), subject, body])
    }

    /// The first header of this name, as it was written. Servers add theirs at the top.
    pub fn topmost(&self, name: &str) -> Option<Cow<'a, str>> {
        self.values(name).next()
    }

    /// Every header of this name, from the top.
    pub fn values(&self, name: &str) -> impl Iterator<Item = Cow<'a, str>> {
        (self.parsed.headers().iter())
            .filter(move |header| header.name().eq_ignore_ascii_case(name))
            .map(|header| self.value(header))
    }

    /// The first header of this name, and those of the same name that directly follow it.
    pub fn first_row(&self, name: &str) -> impl Iterator<Item = Cow<'a, str>> {
        let is_named = move |header: &&Header| header.name().eq_ignore_ascii_case(name);
        (self.parsed.headers().iter())
            .skip_while(move |header| !is_named(header))
            .take_while(is_named)
            .map(|header| self.value(header))
    }

    /// Whom the headers of this name give, unless that is nobody or more than one address.
    pub fn only_person(&self, name: &str) -> Option<Person> {
        let lines = self
            .values(name)
            .map(|value| charset::header_in_utf8(value.as_bytes(), None));
        let lines: String = lines.map(|value| format!("To: {value}\r\n")).collect();
        let parsed = MessageParser::new().parse_headers(lines.as_bytes())?;
        let mut named = addresses(&parsed, HeaderName::To);
        named.dedup();
        let [address] = named.try_into().ok()?;
        let name = parsed.to().and_then(|to| to.first()?.name());
        let is_plain = is_usable(&address) && address.contains('@') && !address.contains(' ');
        is_plain.then(|| Person {
            address,
            name: excerpt(name.unwrap_or_default(), MAX_ADDRESS),
        })
    }

    fn value(&self, header: &Header) -> Cow<'a, str> {
        let value = (self.raw).get(header.offset_start as usize..header.offset_end as usize);
        String::from_utf8_lossy(value.unwrap_or_default().trim_ascii())
    }
}

/// The header's line, in a form from which the parser loses no character.
fn in_utf8(message: &Message, name: HeaderName) -> Option<String> {
    let header = message
        .headers()
        .iter()
        .rfind(|header| header.name == name)?;
    let value =
        (message.raw_message).get(header.offset_start as usize..header.offset_end as usize)?;
    let body_charset = message
        .content_type()
        .and_then(|it| it.attribute("charset"));
    let value = charset::header_in_utf8(value.trim_ascii(), body_charset);
    Some(format!("{}: {value}\r\n\r\n", name.as_str()))
}

fn is_usable(address: &str) -> bool {
    address.len() <= MAX_ADDRESS && !address.contains(char::is_control)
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
