//! The signs of mail that no person wrote, and that must never be answered (RFC 3834).

use std::sync::LazyLock;

use regex::Regex;

use super::{Head, pattern};
use crate::mail::OwnId;

/// Headers, and the words in them that mark a mail. With no words, the header itself does.
type Markers = [(&'static str, &'static [&'static str])];

const OF_BOUNCES_AND_ABSENCE: &Markers = &[
    ("Auto-Submitted", &["auto-replied"]),
    ("X-Apple-Action", &["vacation"]),
    ("Precedence", &["auto_reply"]),
    ("X-Autoreply", &[]),
    ("X-Autorespond", &[]),
    ("X-Failed-Recipients", &[]),
    ("X-MS-Exchange-Message-Is-Ndr", &[]),
];

const OF_BULK_MAIL: &Markers = &[
    ("Precedence", &["bulk", "list", "junk"]),
    ("X-Auto-Response-Suppress", &["all", "oof", "autoreply"]),
    ("List-Id", &[]),
    ("List-Post", &[]),
    ("List-Unsubscribe", &[]),
    ("List-Help", &[]),
    ("X-MLServer", &[]),
];

const POSTAL_STAFF: [&str; 2] = ["mailerdaemon", "postmaster"];
const UNREAD_ADDRESSES: [&str; 2] = ["noreply", "donotreply"];

/// Some servers mark an absence note just as they mark an invoice.
static ABSENCE_SUBJECT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^(auto(matic)?[ -]?(reply|response)|out of (the )?office|automatische antwort|abwesenheit|réponse automatique|respuesta automática|risposta automatica|automatisch antwoord)",
    )
});

/// The sign by which it is a bounce, an auto-reply, list mail or our own.
pub fn sign(head: &Head) -> Option<&'static str> {
    let is_submitted = lowered(head, "Auto-Submitted")
        .is_some_and(|value| words(&value).next().is_some_and(|word| word != "no"));
    sign_of_echo(head)
        .or(is_submitted.then_some("Auto-Submitted"))
        .or_else(|| marker(head, OF_BULK_MAIL))
}

/// Whether it is our own mail, a bounce or an absence note, which nobody needs to hear of.
pub fn is_echo(head: &Head) -> bool {
    sign_of_echo(head).is_some() || sign(head).is_some() && ABSENCE_SUBJECT.is_match(&head.subject)
}

fn sign_of_echo(head: &Head) -> Option<&'static str> {
    let value = |name| lowered(head, name);
    if (head.message_id.as_deref()).is_some_and(|id| OwnId::parse(id).is_some()) {
        return Some("nightdesk sent it");
    }
    if value("Content-Type").is_some_and(|v| v.starts_with("multipart/report")) {
        return Some("a delivery report");
    }
    if value("Return-Path").is_some_and(|v| v.trim_matches(['<', '>', ' ']).is_empty()) {
        return Some("an empty Return-Path");
    }
    let is_staff = |name| POSTAL_STAFF.contains(&local_part(name).as_str());
    let is_null = value("From").is_some_and(|from| from.ends_with("<>"));
    if is_staff(&head.from) || head.from.is_empty() && (is_null || is_staff(&head.from_name)) {
        return Some("a mail server sent it");
    }
    marker(head, OF_BOUNCES_AND_ABSENCE)
}

fn marker(head: &Head, markers: &Markers) -> Option<&'static str> {
    markers.iter().find_map(|(name, marks)| {
        let value = lowered(head, name)?;
        (marks.is_empty() || words(&value).any(|word| marks.contains(&word))).then_some(*name)
    })
}

fn lowered(head: &Head, header: &str) -> Option<String> {
    head.topmost(header).map(|value| value.to_ascii_lowercase())
}

/// A web form may send a person's words from such an address, but an answer reaches nobody.
pub fn is_unread(address: &str) -> bool {
    UNREAD_ADDRESSES.contains(&local_part(address).as_str())
}

/// Without its tag and punctuation.
fn local_part(address: &str) -> String {
    let local = address.split(['@', '+']).next().unwrap_or_default();
    local.replace(['-', '_', '.', ' '], "").to_ascii_lowercase()
}

/// The words of a header's value that stand outside comments.
fn words(value: &str) -> impl Iterator<Item = &str> {
    (value.split(')'))
        .filter_map(|part| part.split('(').next())
        .flat_map(|part| part.split([',', ';', ' ', '\t', '\r', '\n']))
        .filter(|word| !word.is_empty())
}
