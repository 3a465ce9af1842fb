//! The Message-IDs of our own mail. A reply quotes one, and so says what it answers.

use super::fingerprint;

const PREFIX: &str = "nightdesk";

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

    pub fn parse(id: &str) -> Option<Self> {
        let words: Vec<&str> = id.split_once('@')?.0.split('.').collect();
        let (thread, delivery, request) = match words[..] {
            [PREFIX, thread, delivery] => (thread, delivery, None),
            [PREFIX, thread, delivery, request] => (thread, delivery, Some(request)),
            _ => return None,
        };
        words.iter().all(|word| is_word(word)).then(|| Self {
            thread: thread.to_owned(),
            delivery: delivery.to_owned(),
            request: request.map(str::to_ascii_uppercase),
        })
    }

    /// Without angle brackets.
    pub fn at(&self, domain: &str) -> String {
        let (thread, delivery) = (&self.thread, &self.delivery);
        match &self.request {
            Some(request) => format!("{PREFIX}.{thread}.{delivery}.{request}@{domain}"),
            None => format!("{PREFIX}.{thread}.{delivery}@{domain}"),
        }
    }
}

fn is_word(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-')
}
