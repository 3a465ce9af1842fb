//! Personal tokens, an App's JWTs, and installation tokens.

use std::io::Write;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use aws_lc_rs::signature::{RSA_PKCS1_2048_8192_SHA256, UnparsedPublicKey};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{BOT, State, USER};

pub const TOKEN: &str = "github_pat_for_the_fake_only";
pub const APP_ID: &str = "Iv23liWidgetDesk";

/// PKCS#1, as GitHub hands it out.
pub static PRIVATE_KEY: LazyLock<String> =
    LazyLock::new(|| String::from_utf8(openssl(&["genrsa", "-traditional", "2048"], "")).unwrap());
static PUBLIC_KEY: LazyLock<Vec<u8>> = LazyLock::new(|| {
    openssl(
        &["rsa", "-RSAPublicKey_out", "-outform", "DER"],
        &PRIVATE_KEY,
    )
});

pub fn openssl(arguments: &[&str], input: &str) -> Vec<u8> {
    let mut child = Command::new("openssl")
        .args(arguments)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let stdin = child.stdin.take();
    stdin.unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{output:?}");
    output.stdout
}

pub struct Grant {
    pub token: String,
    pub expires: Timestamp,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Caller {
    User,
    App,
    Installation,
}

impl Caller {
    pub fn login(self) -> &'static str {
        if self == Self::User { USER } else { BOT }
    }
}

impl State {
    pub(super) fn identify(&self, token: &str) -> Option<Caller> {
        let now = self.clock.now();
        let is_live = |grant: &Grant| grant.token == token && grant.expires > now;
        if token == TOKEN {
            Some(Caller::User)
        } else if self.grants.iter().any(is_live) {
            Some(Caller::Installation)
        } else {
            accept_jwt(token, now.as_second())
        }
    }

    pub fn grant(&mut self) -> Value {
        let token = format!("ghs_{}.{}", self.grants.len(), "aB-9".repeat(128));
        let expires = self.clock.now() + SignedDuration::from_hours(1);
        let answer = json!({ "token": token, "expires_at": format!("{expires:.0}") });
        self.grants.push(Grant { token, expires });
        answer
    }
}

fn accept_jwt(token: &str, now: i64) -> Option<Caller> {
    let (signed, signature) = token.rsplit_once('.')?;
    let (header, claims) = signed.split_once('.')?;
    let read = |part| serde_json::from_slice::<Value>(&URL_SAFE_NO_PAD.decode(part).ok()?).ok();
    let (header, claims) = (read(header)?, read(claims)?);
    UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, &*PUBLIC_KEY)
        .verify(signed.as_bytes(), &URL_SAFE_NO_PAD.decode(signature).ok()?)
        .ok()?;
    let is_valid = header["alg"] == "RS256"
        && claims["iss"] == APP_ID
        && claims["iat"].as_i64()? <= now
        && (now + 1..=now + 600).contains(&claims["exp"].as_i64()?);
    is_valid.then_some(Caller::App)
}
