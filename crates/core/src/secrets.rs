use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, LazyLock, PoisonError, RwLock, RwLockWriteGuard};

use jiff::Timestamp;
use regex::Regex;
use serde_json::Value;

/// Masking anything shorter would garble ordinary words.
const MIN_LENGTH: usize = 6;

/// The escapes of URLs, also of a URL inside another, and those that JSON allows for ASCII.
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"%(?:25)*[0-9A-Fa-f]{2}|\\u00[0-9A-Fa-f]{2}|\\/").expect("it is valid")
});

/// Every secret that the process has read, so that none gets into a prompt, journal or log.
#[derive(Clone, Default)]
pub struct Secrets {
    /// Longest first, so that a secret inside another does not leave the rest of that one bare.
    spellings: Arc<RwLock<Vec<Spelling>>>,
}

struct Spelling {
    text: String,
    unescaped: String,
    expires: Timestamp,
}

impl Secrets {
    /// What stands in a secret's place.
    pub const MASK: &str = "[secret]";

    /// Masks `secret` from now on: as it is, and however JSON and URLs spell it.
    pub fn add(&self, secret: &str) {
        self.insert(secret, Timestamp::MAX);
    }

    /// Masks a token that is renewed again and again, and forgets those that have expired.
    pub fn add_token(&self, token: &str, expires: Timestamp, now: Timestamp) {
        self.write().retain(|spelling| spelling.expires > now);
        self.insert(token, expires);
    }

    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let known = self
            .spellings
            .read()
            .unwrap_or_else(PoisonError::into_inner);
        known
            .iter()
            .fold(mask_escaped(text, &known), |text, secret| {
                if text.contains(&secret.text) {
                    Cow::Owned(text.replace(&secret.text, Self::MASK))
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

    fn insert(&self, secret: &str, expires: Timestamp) {
        if secret.len() < MIN_LENGTH {
            return;
        }
        let quoted = Value::from(secret).to_string();
        let in_url: String = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
        let mut known = self.write();
        for text in [secret, &quoted[1..quoted.len() - 1], &in_url] {
            match known.iter_mut().find(|other| other.text == text) {
                Some(same) => same.expires = same.expires.max(expires),
                None => known.push(Spelling {
                    text: text.to_owned(),
                    unescaped: Unescaped::new(text).text,
                    expires,
                }),
            }
        }
        known.sort_by_key(|spelling| std::cmp::Reverse(spelling.text.len()));
    }

    fn write(&self) -> RwLockWriteGuard<'_, Vec<Spelling>> {
        self.spellings
            .write()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

/// Servers differ in which characters they escape, so both sides are compared without escapes.
fn mask_escaped<'a>(text: &'a str, known: &[Spelling]) -> Cow<'a, str> {
    if known.is_empty() || !ESCAPE.is_match(text) {
        return Cow::Borrowed(text);
    }
    let plain = Unescaped::new(text);
    let mut places: Vec<Range<usize>> = (known.iter())
        .filter(|secret| plain.text.contains(&secret.unescaped))
        .flat_map(|secret| plain.text.match_indices(&secret.unescaped))
        .map(|(start, found)| plain.original(start)..plain.original(start + found.len()))
        .collect();
    if places.is_empty() {
        return Cow::Borrowed(text);
    }
    places.sort_by_key(|place| place.start);
    let (mut masked, mut copied) = (String::new(), 0);
    for place in places {
        if let Some(between) = text.get(copied..place.start) {
            masked.extend([between, Secrets::MASK]);
        }
        copied = copied.max(place.end);
    }
    Cow::Owned(masked + &text[copied..])
}

/// A text with one character for each escape, and with `+` for each space, as in a query.
struct Unescaped {
    text: String,
    /// The offset after each escape, here and in the original.
    offsets: Vec<(usize, usize)>,
}

impl Unescaped {
    fn new(original: &str) -> Self {
        let (mut text, mut offsets, mut copied) = (String::new(), vec![(0, 0)], 0);
        for escape in ESCAPE.find_iter(original) {
            let digits = &original[escape.end() - 2..escape.end()];
            text += &original[copied..escape.start()];
            text.push(u8::from_str_radix(digits, 16).map_or('/', char::from));
            copied = escape.end();
            offsets.push((text.len(), copied));
        }
        text += &original[copied..];
        Self {
            text: text.replace(' ', "+"),
            offsets,
        }
    }

    fn original(&self, offset: usize) -> usize {
        let after = self.offsets.partition_point(|(here, _)| *here <= offset);
        let (here, there) = self.offsets[after - 1];
        there + offset - here
    }
}
