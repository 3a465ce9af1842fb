//! Whether a request comes from someone who knows the secret.

use anyhow::Context;
use aws_lc_rs::constant_time::verify_slices_are_equal;
use aws_lc_rs::hmac;
use jiff::Timestamp;
use nightdesk_host::environment::Environment;

use super::config::{Algorithm, Encoding, HmacConfig, Scheme, WebhookConfig};
use super::form::wrapped_json;
use super::headers::Headers;
use super::refusal::Refusal;
use super::standard::{self, StandardKey, decode_base64};

const TOLERANCE_SECONDS: u64 = 5 * 60;

pub struct Verifier {
    scheme: Scheme,
    custom: Option<HmacConfig>,
    secrets: Vec<String>,
    keys: Vec<hmac::Key>,
}

/// What the headers say, once all that can be checked without the body has been.
pub enum Claim {
    /// The body needs no check.
    Proven,
    /// One of `tags` must be the HMAC of `preamble` and the body.
    Signed {
        preamble: String,
        tags: Vec<Vec<u8>>,
    },
}

impl Verifier {
    pub fn new(config: &WebhookConfig, environment: &Environment) -> anyhow::Result<Self> {
        let algorithm = match config.hmac.as_ref().map(|custom| custom.algorithm) {
            Some(Algorithm::Sha1) => hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY,
            Some(Algorithm::Sha256) | None => hmac::HMAC_SHA256,
            Some(Algorithm::Sha512) => hmac::HMAC_SHA512,
        };
        let (mut secrets, mut keys) = (Vec::new(), Vec::new());
        for setting in config.secrets() {
            let secret = environment.secret(setting)?;
            match config.verify {
                Scheme::Standard => {
                    let key = StandardKey::new(&secret);
                    keys.push(key.with_context(|| format!("cannot use {setting:?}"))?.0);
                }
                // GitLab has plain tokens as well as signing ones.
                Scheme::GitLab => keys.extend(StandardKey::new(&secret).map(|key| key.0)),
                _ => keys.push(hmac::Key::new(algorithm, secret.as_bytes())),
            }
            secrets.push(secret);
        }
        Ok(Self {
            scheme: config.verify,
            custom: config.hmac.clone(),
            secrets,
            keys,
        })
    }

    pub fn claim(&self, headers: Headers, now: Timestamp) -> Result<Claim, Refusal> {
        match self.scheme {
            Scheme::None => Ok(Claim::Proven),
            Scheme::Bearer => match headers.require("Authorization")?.split_once(' ') {
                Some((kind, token)) if kind.eq_ignore_ascii_case("bearer") => self.token(token),
                _ => Err(unverified("Authorization must be `Bearer` and a token")),
            },
            Scheme::Telegram => self.token(headers.require("X-Telegram-Bot-Api-Secret-Token")?),
            Scheme::GitLab => {
                let by_token = (headers.require("X-Gitlab-Token")).and_then(|t| self.token(t));
                match (by_token, headers.get("webhook-signature")) {
                    (Err(_), Some(_)) => standard_claim(headers, now),
                    (by_token, _) => by_token,
                }
            }
            Scheme::Standard => standard_claim(headers, now),
            Scheme::GitHub => {
                let signature = headers.require("X-Hub-Signature-256")?;
                signed(String::new(), signature, "sha256=", Encoding::Hex)
            }
            Scheme::Gitea | Scheme::Forgejo => {
                let signature = (headers.require("X-Forgejo-Signature"))
                    .or_else(|_| headers.require("X-Gitea-Signature"))?;
                signed(String::new(), signature, "", Encoding::Hex)
            }
            Scheme::Slack => {
                let signature = headers.require("X-Slack-Signature")?;
                let time = recent(headers.require("X-Slack-Request-Timestamp")?, now)?;
                signed(format!("v0:{time}:"), signature, "v0=", Encoding::Hex)
            }
            Scheme::Stripe => {
                let signature = headers.require("Stripe-Signature")?;
                let time = items(signature, "t=").next().unwrap_or_default();
                let preamble = format!("{}.", recent(time, now)?);
                signed(preamble, signature, "v1=", Encoding::Hex)
            }
            Scheme::Hmac => {
                let custom = self.custom.as_ref().ok_or_else(mismatch)?;
                let signature = headers.require(&custom.header)?;
                let time = match &custom.timestamp_header {
                    Some(name) => recent(headers.require(name)?, now)?,
                    None => "",
                };
                let preamble = custom.preamble(time);
                signed(preamble, signature, &custom.prefix, custom.encoding)
            }
        }
    }

    pub fn confirm(&self, claim: &Claim, body: &[u8]) -> Result<(), Refusal> {
        let Claim::Signed { preamble, tags } = claim else {
            return Ok(());
        };
        let covers = |bytes: &[u8]| {
            self.keys.iter().any(|key| {
                let right = standard::tag(key, preamble, bytes);
                tags.iter().any(|tag| is_same(tag, right.as_ref()))
            })
        };
        // Gitea signs the JSON inside a form. The form may hold nothing else: that would be unsigned.
        let covers_wrapped_json = || {
            matches!(self.scheme, Scheme::Gitea | Scheme::Forgejo)
                && !body.contains(&b'&')
                && wrapped_json(body).is_some_and(|json| covers(&json))
        };
        if covers(body) || covers_wrapped_json() {
            Ok(())
        } else {
            Err(mismatch())
        }
    }

    fn token(&self, token: &str) -> Result<Claim, Refusal> {
        let mut secrets = self.secrets.iter();
        if secrets.any(|secret| is_same(secret.as_bytes(), token.trim().as_bytes())) {
            Ok(Claim::Proven)
        } else {
            Err(unverified("the token is wrong"))
        }
    }
}

fn standard_claim(headers: Headers, now: Timestamp) -> Result<Claim, Refusal> {
    let [id, timestamp, signature] = standard::header_names(headers);
    let signatures = headers.require(signature)?.split(' ');
    let time = recent(headers.require(timestamp)?, now)?;
    Ok(Claim::Signed {
        preamble: standard::preamble(headers.require(id)?, time),
        tags: signatures
            .filter_map(|signature| decode_base64(signature.strip_prefix("v1,")?))
            .collect(),
    })
}

fn signed(
    preamble: String,
    header: &str,
    prefix: &str,
    encoding: Encoding,
) -> Result<Claim, Refusal> {
    let decode = |text| match encoding {
        Encoding::Hex => hex::decode(text).ok(),
        Encoding::Base64 => decode_base64(text),
    };
    let tags: Vec<_> = items(header, prefix).filter_map(decode).collect();
    if tags.is_empty() {
        return Err(unverified("the signature is not in the expected form"));
    }
    Ok(Claim::Signed { preamble, tags })
}

/// What follows `prefix` in those items of a comma-separated list that have it.
fn items<'a>(list: &'a str, prefix: &'a str) -> impl Iterator<Item = &'a str> {
    list.split(',')
        .filter_map(move |item| item.trim().strip_prefix(prefix))
}

fn recent(timestamp: &str, now: Timestamp) -> Result<&str, Refusal> {
    let seconds: i64 = timestamp
        .parse()
        .map_err(|_| unverified("the timestamp is not in Unix seconds"))?;
    if seconds.abs_diff(now.as_second()) > TOLERANCE_SECONDS {
        return Err(unverified(
            "the timestamp is more than five minutes from the receiver's clock",
        ));
    }
    Ok(timestamp)
}

fn is_same(a: &[u8], b: &[u8]) -> bool {
    verify_slices_are_equal(a, b).is_ok()
}

fn mismatch() -> Refusal {
    unverified("the signature does not match")
}

fn unverified(reason: &str) -> Refusal {
    Refusal::Unverified(reason.to_owned())
}
