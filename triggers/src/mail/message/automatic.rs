//! The signs of mail that no person wrote, and that must never be answered (RFC 3834).

use super::Head;
use crate::mail::OwnId;

const MARKER_HEADERS: [&str; 8] = [
    "List-Id",
    "List-Post",
    "List-Unsubscribe",
    "List-Help",
    "X-Autoreply",
    "X-Autorespond",
    "X-Failed-Recipients",
    "X-MS-Exchange-Message-Is-Ndr",
];

/// Headers, and the words in them that mark a mail.
const MARKER_WORDS: [(&str, &[&str]); 2] = [
    ("Precedence", &["bulk", "list", "junk", "auto_reply"]),
    ("X-Auto-Response-Suppress", &["all", "oof", "autoreply"]),
];

/// Without punctuation.
const ROBOTS: [&str; 4] = ["mailerdaemon", "postmaster", "noreply", "donotreply"];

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
    if is_robot(&head.from) || head.from.is_empty() && is_robot(&head.from_name) {
        return Some("an address that nobody reads");
    }
    let by_word = MARKER_WORDS.into_iter().find_map(|(name, marks)| {
        let is_marked = words(&value(name)?).any(|word| marks.contains(&word));
        is_marked.then_some(name)
    });
    by_word.or_else(|| (MARKER_HEADERS.into_iter()).find(|name| head.topmost(name).is_some()))
}

fn is_robot(address: &str) -> bool {
    let local = address.split(['@', '+']).next().unwrap_or_default();
    let letters = local.replace(['-', '_', '.', ' '], "").to_ascii_lowercase();
    ROBOTS.contains(&letters.as_str())
}

/// The words of a header's value that stand outside comments.
fn words(value: &str) -> impl Iterator<Item = &str> {
    (value.split(')'))
        .filter_map(|part| part.split('(').next())
        .flat_map(|part| part.split([',', ';', ' ', '\t', '\r', '\n']))
        .filter(|word| !word.is_empty())
}
