//! The signs of mail that no person wrote, and that must never be answered (RFC 3834).

use super::Head;
use crate::mail::OwnId;

const MARKER_HEADERS: [&str; 9] = [
    "List-Id",
    "List-Post",
    "List-Unsubscribe",
    "List-Help",
    "X-MLServer",
    "X-Autoreply",
    "X-Autorespond",
    "X-Failed-Recipients",
    "X-MS-Exchange-Message-Is-Ndr",
];

/// Headers, and the words in them that mark a mail.
const MARKER_WORDS: [(&str, &[&str]); 3] = [
    ("X-Apple-Action", &["vacation"]),
    ("Precedence", &["bulk", "list", "junk", "auto_reply"]),
    ("X-Auto-Response-Suppress", &["all", "oof", "autoreply"]),
];

const POSTAL_STAFF: [&str; 2] = ["mailerdaemon", "postmaster"];
const UNREAD_ADDRESSES: [&str; 2] = ["noreply", "donotreply"];

pub fn sign(head: &Head) -> Option<&'static str> {
    let value = |name| head.topmost(name).map(|value| value.to_ascii_lowercase());
    if (head.message_id.as_deref()).is_some_and(|id| OwnId::parse(id).is_some()) {
        return Some("nightdesk sent it");
    }
    if value("Auto-Submitted").is_some_and(|v| words(&v).next().is_some_and(|word| word != "no")) {
        return Some("Auto-Submitted");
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
    let by_word = MARKER_WORDS.into_iter().find_map(|(name, marks)| {
        let is_marked = words(&value(name)?).any(|word| marks.contains(&word));
        is_marked.then_some(name)
    });
    by_word.or_else(|| (MARKER_HEADERS.into_iter()).find(|name| head.topmost(name).is_some()))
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
