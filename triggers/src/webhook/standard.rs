//! The Standard Webhooks signature, which nightdesk both checks and makes.

use anyhow::{Context, Result};
use aws_lc_rs::hmac;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};

use super::headers::Headers;

pub struct StandardKey(pub(super) hmac::Key);

impl StandardKey {
    pub fn new(secret: &str) -> Result<Self> {
        let key = decode_base64(secret.strip_prefix("whsec_").unwrap_or(secret))
            .filter(|key| !key.is_empty())
            .context(
                "a Standard Webhooks secret is `whsec_` and then base64; \
                 `openssl rand -base64 32` makes the second part",
            )?;
        Ok(Self(hmac::Key::new(hmac::HMAC_SHA256, &key)))
    }

    /// The value of the `webhook-signature` header.
    pub fn sign(&self, id: &str, unix_seconds: i64, body: &[u8]) -> String {
        let tag = tag(&self.0, &preamble(id, &unix_seconds.to_string()), body);
        format!("v1,{}", STANDARD.encode(tag))
    }
}

/// Those of the id, the timestamp and the signature. Svix sends the same under its own name.
pub(super) fn header_names(headers: Headers) -> [&'static str; 3] {
    match headers.get("webhook-signature").is_none() && headers.get("svix-signature").is_some() {
        true => ["svix-id", "svix-timestamp", "svix-signature"],
        false => ["webhook-id", "webhook-timestamp", "webhook-signature"],
    }
}

pub(super) fn preamble(id: &str, timestamp: &str) -> String {
    format!("{id}.{timestamp}.")
}

pub(super) fn tag(key: &hmac::Key, preamble: &str, body: &[u8]) -> hmac::Tag {
    let mut context = hmac::Context::with_key(key);
    context.update(preamble.as_bytes());
    context.update(body);
    context.sign()
}

/// With or without padding.
pub(super) fn decode_base64(text: &str) -> Option<Vec<u8>> {
    STANDARD_NO_PAD.decode(text.trim_end_matches('=')).ok()
}
