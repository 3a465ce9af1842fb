//! The marks in our own mail. A reply repeats them, and so says what it answers.

use std::sync::LazyLock;

use regex::Regex;

use super::fingerprint;

const PREFIX: &str = "nightdesk";
const REFERENCE_PREFIX: &str = "nightdesk-ref";

static SUBJECT_TAG: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\[nightdesk ([0-9A-Z-]+)\]").expect("a valid pattern"));

/// Spelt `nightdesk.THREAD.DELIVERY[.REQUEST]@domain`. Anyone can forge one: it grants nothing.
#[derive(Clone, Debug, PartialEq)]
pub struct OwnId {
    pub thread: String,
    delivery: String,
    /// The approval or question that the mail asks about.
    pub request: Option<String>,
}

impl OwnId {
    /// Without a `thread`, the mail starts one.
    pub fn new(delivery: &str, thread: Option<&str>, request: Option<&str>) -> Self {
        let delivery = fingerprint(&[delivery.as_bytes()]);
        let thread = thread.filter(|thread| is_word(thread));
        Self {
            thread: thread.unwrap_or(&delivery).to_owned(),
            delivery,
            request: request.map(str::to_owned),
        }
    }

    /// Reads what [`Self::at`] wrote.
    pub fn parse(id: &str) -> Option<Self> {
        Self::parse_after(PREFIX, id)
    }

    /// Reads what [`Self::reference_at`] wrote.
    pub fn parse_reference(id: &str) -> Option<Self> {
        Self::parse_after(REFERENCE_PREFIX, id)
    }

    /// The Message-ID, without angle brackets.
    pub fn at(&self, domain: &str) -> String {
        self.spell(PREFIX, domain)
    }

    /// The last of the mail's own References. It survives a server that replaces the Message-ID,
    /// as Amazon SES does.
    pub fn reference_at(&self, domain: &str) -> String {
        self.spell(REFERENCE_PREFIX, domain)
    }

    /// What ends a request's subject, for programs that leave References out of a reply.
    pub fn subject_tag(&self) -> Option<String> {
        (self.request.as_ref()).map(|request| format!("[{PREFIX} {request}]"))
    }

    /// Only the last tag counts, as a stranger may have written the rest of the subject.
    pub fn request_in_subject(subject: &str) -> Option<String> {
        Some(SUBJECT_TAG.captures_iter(subject).last()?[1].to_owned())
    }

    fn parse_after(prefix: &str, id: &str) -> Option<Self> {
        let words: Vec<&str> = id.split_once('@')?.0.split('.').collect();
        let (thread, delivery, request) = match words[..] {
            [_, thread, delivery] => (thread, delivery, None),
            [_, thread, delivery, request] => (thread, delivery, Some(request)),
            _ => return None,
        };
        (words[0] == prefix && words.iter().all(|word| is_word(word))).then(|| Self {
            thread: thread.to_owned(),
            delivery: delivery.to_owned(),
            request: request.map(str::to_ascii_uppercase),
        })
    }

    fn spell(&self, prefix: &str, domain: &str) -> String {
        let (thread, delivery) = (&self.thread, &self.delivery);
        match &self.request {
            Some(request) => format!("{prefix}.{thread}.{delivery}.{request}@{domain}"),
            None => format!("{prefix}.{thread}.{delivery}@{domain}"),
        }
    }
}

fn is_word(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-')
}
