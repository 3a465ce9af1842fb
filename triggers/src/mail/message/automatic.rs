//! The signs of mail that no person wrote, and that must never be answered (RFC 3834).

use std::sync::LazyLock;

use regex::Regex;

use super::route::{GroupKind, Route};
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

const OF_BULK_MAIL: &Markers = &[("Precedence", &["bulk", "junk"])];

const OF_LISTS: &Markers = &[
    ("Precedence", &["list"]),
    ("List-Id", &[]),
    ("List-Post", &[]),
    ("List-Unsubscribe", &[]),
    ("List-Help", &[]),
    ("X-MLServer", &[]),
];

/// Exchange's distribution lists also add this to people's mail.
const OF_EXCHANGE: &Markers = &[("X-Auto-Response-Suppress", &["all", "oof", "autoreply"])];

const MAIL_SERVERS: [&str; 2] = ["mailerdaemon", "postmaster"];
const UNREAD_ADDRESSES: [&str; 2] = ["noreply", "donotreply"];

/// Some servers give an absence note only the headers of any generated mail, so its subject must tell.
static ABSENCE_SUBJECT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^(auto(matic)?[ -]?(reply|response)|out of (the )?office|automatische antwort|abwesenheit|réponse automatique|respuesta automática|risposta automatica|automatisch antwoord)",
    )
});

/// What programs put before the subject that they answer. A person may well write "Out of office:".
static AUTO_REPLY_PREFIX: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)^(\[[^\]]*\]\s*)*((out of office )?auto(matic)?[ -]?(reply|response)|automatische antwort|abwesenheitsnotiz|réponse automatique|respuesta automática|resposta automática|risposta automatica|automatisch antwoord|automatiskt? svar|autosvar|automaattinen vastaus|odpowiedź automatyczna|automatická odpověď|автоматический ответ|自动答复|自动回复|自動回覆|自動応答)\s*[:：]",
    )
});

/// The sign by which it is a bounce, an auto-reply, list mail or our own. What the group or form on
/// its `route` adds to every mail is no such sign.
pub fn sign(head: &Head, route: &Route) -> Option<&'static str> {
    sign_in_headers(head, route).or_else(|| sign_in_subject(head, route))
}

fn sign_in_subject(head: &Head, route: &Route) -> Option<&'static str> {
    (route.form.is_none() && AUTO_REPLY_PREFIX.is_match(&head.subject)).then_some("its subject")
}

fn sign_in_headers(head: &Head, route: &Route) -> Option<&'static str> {
    let is_submitted = lowered(head, "Auto-Submitted")
        .is_some_and(|value| words(&value).next().is_some_and(|word| word != "no"));
    let of_route = || match route.group_kind() {
        None => marker(head, OF_LISTS).or_else(|| marker(head, OF_EXCHANGE)),
        Some(GroupKind::Alias) => marker(head, OF_LISTS),
        Some(GroupKind::List | GroupKind::ListAsSender) => sign_of_newsletter(head),
    };
    let is_from_form = route.form.is_some() && !route.is_anonymous();
    match sign_of_bounce_or_absence(head, route) {
        None if is_from_form => None,
        None if is_submitted => Some("Auto-Submitted"),
        None => marker(head, OF_BULK_MAIL).or_else(of_route),
        echo => echo,
    }
}

/// Whether it is our own mail, a bounce or an absence note, which nobody needs to hear of.
pub fn is_bounce_or_absence(head: &Head, route: &Route) -> bool {
    sign_of_bounce_or_absence(head, route).is_some()
        || sign_in_headers(head, route).is_some() && ABSENCE_SUBJECT.is_match(&head.subject)
        // A first mail with that subject may be a person's question about auto-replies.
        || sign_in_subject(head, route).is_some() && !head.references.is_empty()
}

/// A group writes each of a list's headers once, so a second one came with a newsletter. So did the
/// header for unsubscribing with one click, which Google Groups passes on and does not add.
fn sign_of_newsletter(head: &Head) -> Option<&'static str> {
    let own = [
        ("List-Id", 1),
        ("List-Unsubscribe", 1),
        ("List-Unsubscribe-Post", 0),
    ];
    let surplus = (own.into_iter()).find(|(name, most)| head.values(name).count() > *most);
    surplus.map(|(name, _)| name)
}

fn sign_of_bounce_or_absence(head: &Head, route: &Route) -> Option<&'static str> {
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
    let is_server = |name| MAIL_SERVERS.contains(&local_part(name).as_str());
    let is_null = value("From").is_some_and(|from| from.ends_with("<>"));
    if is_server(&route.writer.address)
        || head.from.is_empty() && (is_null || is_server(&head.from_name))
    {
        return Some("a mail server sent it");
    }
    marker(head, OF_BOUNCES_AND_ABSENCE)
}

fn marker(head: &Head, markers: &Markers) -> Option<&'static str> {
    markers.iter().find_map(|(name, marks)| {
        let mut values = head.values(name).map(|value| value.to_ascii_lowercase());
        let is_marked =
            |value: String| marks.is_empty() || words(&value).any(|it| marks.contains(&it));
        values.any(is_marked).then_some(*name)
    })
}

fn lowered(head: &Head, header: &str) -> Option<String> {
    head.topmost(header).map(|value| value.to_ascii_lowercase())
}

/// Whether it is a "no-reply" address. Its mail may hold a person's words, but nobody reads an answer.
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
