use std::borrow::Cow;
use std::sync::{Arc, PoisonError, RwLock};

use serde_json::Value;

const MASK: &str = "[secret]";
/// Masking anything shorter would garble ordinary words.
const MIN_LENGTH: usize = 6;

/// Every secret that the process has read, so that none gets into a prompt, journal or log.
#[derive(Clone, Default)]
pub struct Secrets {
    /// Longest first, so that a secret inside another does not leave the rest of that one bare.
    spellings: Arc<RwLock<Vec<String>>>,
}

impl Secrets {
    /// Masks `secret` from now on: as it is, and as JSON and URLs spell it.
    pub fn add(&self, secret: &str) {
        if secret.len() < MIN_LENGTH {
            return;
        }
        let quoted = Value::from(secret).to_string();
        let in_url: String = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
        let mut known = self
            .spellings
            .write()
            .unwrap_or_else(PoisonError::into_inner);
        for spelling in [secret, &quoted[1..quoted.len() - 1], &in_url] {
            if !known.iter().any(|other| other == spelling) {
                known.push(spelling.to_owned());
            }
        }
        known.sort_by_key(|spelling| std::cmp::Reverse(spelling.len()));
    }

    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let known = self
            .spellings
            .read()
            .unwrap_or_else(PoisonError::into_inner);
        known.iter().fold(Cow::Borrowed(text), |text, secret| {
            if text.contains(secret) {
                Cow::Owned(text.replace(secret, MASK))
            } else {
                text
            }
        })
    }

    pub fn mask_in_place(&self, text: &mut String) {
        if let Cow::Owned(masked) = self.mask(text) {
            *text = masked;
        }
    }

    /// Masks every string in `value`.
    pub fn mask_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => self.mask_in_place(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_json(item)),
            Value::Object(fields) => fields.values_mut().for_each(|item| self.mask_json(item)),
            _ => {}
        }
    }
}
